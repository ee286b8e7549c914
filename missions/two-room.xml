<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>Two rooms</Summary>
    <Description>Step on the plate for an axe, cut the log to open the door, then touch the gold.</Description>
  </About>

  <ModSettings>
    <MsPerTick>50</MsPerTick>
  </ModSettings>

  <ServerSection>
    <ServerInitialConditions>
      <Time>
        <StartTime>6000</StartTime>
        <AllowPassageOfTime>false</AllowPassageOfTime>
      </Time>
      <Weather>clear</Weather>
      <AllowSpawning>false</AllowSpawning>
    </ServerInitialConditions>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;4*7;1;"/>
      <DrawingDecorator>
        <!-- Minecraft reuses the world. The air removes what the last episode left, and the bedrock
             then removes the items that this spills. -->
        <DrawCuboid x1="-2" y1="3" z1="-1" x2="10" y2="8" z2="13" type="air"/>
        <DrawCuboid x1="-2" y1="3" z1="-1" x2="10" y2="8" z2="13" type="bedrock"/>

        <!-- The rooms and the goal -->
        <DrawCuboid x1="0" y1="4" z1="0" x2="6" y2="6" z2="5" type="air"/>
        <DrawCuboid x1="0" y1="4" z1="7" x2="6" y2="6" z2="12" type="air"/>
        <DrawBlock x="5" y="4" z="12" type="gold_block"/>

        <!-- Lights -->
        <DrawBlock x="1" y="7" z="1" type="glowstone"/>
        <DrawBlock x="3" y="7" z="1" type="glowstone"/>
        <DrawBlock x="5" y="7" z="1" type="glowstone"/>
        <DrawBlock x="1" y="7" z="4" type="glowstone"/>
        <DrawBlock x="3" y="7" z="4" type="glowstone"/>
        <DrawBlock x="5" y="7" z="4" type="glowstone"/>
        <DrawBlock x="1" y="7" z="8" type="glowstone"/>
        <DrawBlock x="3" y="7" z="8" type="glowstone"/>
        <DrawBlock x="5" y="7" z="8" type="glowstone"/>
        <DrawBlock x="1" y="7" z="11" type="glowstone"/>
        <DrawBlock x="3" y="7" z="11" type="glowstone"/>
        <DrawBlock x="5" y="7" z="11" type="glowstone"/>

        <!-- The plate fires the dispenser beside it. -->
        <DrawContainer x="-1" y="4" z="2" type="dispenser" face="EAST">
          <Object type="diamond_axe"/>
        </DrawContainer>
        <DrawBlock x="0" y="4" z="2" type="stone_pressure_plate"/>

        <!-- An observer watches the log. Being solid, it also keeps the dropped log within reach.
             Its pulse makes a piston push the redstone block next to the dust, where it stays. -->
        <DrawBlock x="7" y="5" z="4" type="log" variant="oak"/>
        <DrawBlock x="8" y="5" z="4" type="observer" face="WEST"/>
        <DrawBlock x="9" y="5" z="4" type="piston" face="SOUTH"/>
        <DrawBlock x="9" y="5" z="5" type="redstone_block"/>
        <DrawBlock x="9" y="5" z="6" type="air"/>

        <!-- An observer also pulses when it is drawn. So does this second one, whose pulse arrives
             eight ticks later and pushes the block back. -->
        <DrawBlock x="9" y="5" z="7" type="piston" face="NORTH"/>
        <DrawCuboid x1="9" y1="5" z1="8" x2="9" y2="5" z2="11" type="unpowered_repeater" face="SOUTH"/>
        <DrawBlock x="9" y="5" z="12" type="observer" face="SOUTH"/>

        <!-- The dust climbs two steps and runs inside the wall to the block above the door. -->
        <DrawBlock x="8" y="6" z="6" type="air"/>
        <DrawBlock x="7" y="7" z="6" type="air"/>
        <DrawBlock x="8" y="5" z="6" type="redstone_wire"/>
        <DrawBlock x="7" y="6" z="6" type="redstone_wire"/>
        <DrawCuboid x1="6" y1="7" z1="6" x2="2" y2="7" z2="6" type="redstone_wire"/>
        <DrawBlock x="2" y="4" z="6" type="iron_door" variant="lower" face="SOUTH"/>
        <DrawBlock x="2" y="5" z="6" type="iron_door" variant="upper" face="SOUTH"/>
      </DrawingDecorator>
      <ServerQuitFromTimeUp timeLimitMs="100000" description="out_of_time"/>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>

  <AgentSection mode="Survival">
    <Name>Cairn</Name>
    <AgentStart>
      <Placement x="3.5" y="4" z="0.5" yaw="0" pitch="0"/>
      <Inventory/>
    </AgentStart>
    <AgentHandlers>
      <ObservationFromFullStats/>
      <VideoProducer>
        <Width>320</Width>
        <Height>240</Height>
      </VideoProducer>
      <RewardForCollectingItem>
        <Item type="diamond_axe" reward="1"/>
        <Item type="log" reward="1"/>
      </RewardForCollectingItem>
      <RewardForMissionEnd>
        <Reward description="goal" reward="1"/>
        <Reward description="out_of_time" reward="-1"/>
      </RewardForMissionEnd>
      <ContinuousMovementCommands turnSpeedDegs="180">
        <ModifierList type="allow-list">
          <command>move</command>
          <command>turn</command>
          <command>attack</command>
        </ModifierList>
      </ContinuousMovementCommands>
      <MissionQuitCommands quitDescription="quit"/>
      <AgentQuitFromTouchingBlockType>
        <Block type="gold_block" description="goal"/>
      </AgentQuitFromTouchingBlockType>
    </AgentHandlers>
  </AgentSection>
</Mission>
