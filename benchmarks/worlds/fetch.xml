<?xml version="1.0" encoding="UTF-8" standalone="no" ?>
<Mission xmlns="http://ProjectMalmo.microsoft.com" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
  <About><Summary>Three roofless rooms: fetch the emerald and the bread, then reach the lapis block</Summary></About>
  <ServerSection>
    <ServerInitialConditions>
      <Time><StartTime>6000</StartTime><AllowPassageOfTime>false</AllowPassageOfTime></Time>
      <Weather>clear</Weather>
    </ServerInitialConditions>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,220*1,5*3,2;3;,biome_1"/>
      <DrawingDecorator>
        <DrawCuboid x1="99" y1="227" z1="-21" x2="111" y2="229" z2="-9" type="stonebrick"/>
        <DrawCuboid x1="100" y1="227" z1="-20" x2="104" y2="229" z2="-16" type="air"/>
        <DrawCuboid x1="106" y1="227" z1="-20" x2="110" y2="229" z2="-16" type="air"/>
        <DrawCuboid x1="100" y1="227" z1="-14" x2="110" y2="229" z2="-10" type="air"/>
        <DrawCuboid x1="105" y1="227" z1="-18" x2="105" y2="228" z2="-18" type="air"/>
        <DrawCuboid x1="101" y1="227" z1="-15" x2="101" y2="228" z2="-15" type="air"/>
        <DrawItem x="109" y="227" z="-19" type="emerald"/>
        <DrawItem x="103" y="227" z="-11" type="bread"/>
        <DrawCuboid x1="110" y1="227" z1="-11" x2="110" y2="228" z2="-11" type="lapis_block"/>
      </DrawingDecorator>
      <ServerQuitFromTimeUp timeLimitMs="90000" description="out_of_time"/>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection mode="Survival">
    <Name>Alex</Name>
    <AgentStart><Placement x="101.5" y="227" z="-18.5" yaw="0"/></AgentStart>
    <AgentHandlers>
      <ContinuousMovementCommands turnSpeedDegs="180"><ModifierList type="allow-list"><command>move</command><command>turn</command></ModifierList></ContinuousMovementCommands>
      <RewardForCollectingItem><Item type="emerald" reward="10"/><Item type="bread" reward="5"/></RewardForCollectingItem>
      <RewardForTouchingBlockType><Block type="lapis_block" reward="100" behaviour="onceOnly"/></RewardForTouchingBlockType>
      <AgentQuitFromTouchingBlockType><Block type="lapis_block" description="found_goal"/></AgentQuitFromTouchingBlockType>
    </AgentHandlers>
  </AgentSection>
</Mission>
