"""Minecraft 1.11.2's block and item names, and name normalization."""

from collections.abc import Iterable
from difflib import get_close_matches


def normalize_name(name: str) -> str:
    return name.strip().lower().removeprefix("minecraft:")


def format_unknown_name(kind: str, name: str, valid_names: Iterable[str]) -> str:
    """The error message for an unknown `name`, with the closest match in `valid_names`."""
    spellings = {candidate.lower(): candidate for candidate in sorted(valid_names)}
    name = name[:60]
    if nearest := get_close_matches(normalize_name(name), spellings, n=1, cutoff=0.5):
        return f"unknown {kind} {name!r}; did you mean {spellings[nearest[0]]!r}?"
    if 0 < len(spellings) <= 16:
        return f"unknown {kind} {name!r}; expected one of {', '.join(spellings.values())}"
    return f"unknown {kind} {name!r}"


def _parse_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


BLOCKS = _parse_names("""
    acacia_door acacia_fence acacia_fence_gate acacia_stairs activator_rail air anvil barrier beacon bed
    bedrock beetroots birch_door birch_fence birch_fence_gate birch_stairs black_shulker_box
    blue_shulker_box bone_block bookshelf brewing_stand brick_block brick_stairs brown_mushroom
    brown_mushroom_block brown_shulker_box cactus cake carpet carrots cauldron chain_command_block chest
    chorus_flower chorus_plant clay coal_block coal_ore cobblestone cobblestone_wall cocoa command_block
    crafting_table cyan_shulker_box dark_oak_door dark_oak_fence dark_oak_fence_gate dark_oak_stairs
    daylight_detector daylight_detector_inverted deadbush detector_rail diamond_block diamond_ore dirt
    dispenser double_plant double_stone_slab double_stone_slab2 double_wooden_slab dragon_egg dropper
    emerald_block emerald_ore enchanting_table end_bricks end_gateway end_portal end_portal_frame end_rod
    end_stone ender_chest farmland fence fence_gate fire flower_pot flowing_lava flowing_water frosted_ice
    furnace glass glass_pane glowstone gold_block gold_ore golden_rail grass grass_path gravel
    gray_shulker_box green_shulker_box hardened_clay hay_block heavy_weighted_pressure_plate hopper ice
    iron_bars iron_block iron_door iron_ore iron_trapdoor jukebox jungle_door jungle_fence jungle_fence_gate
    jungle_stairs ladder lapis_block lapis_ore lava leaves leaves2 lever light_blue_shulker_box
    light_weighted_pressure_plate lime_shulker_box lit_furnace lit_pumpkin lit_redstone_lamp
    lit_redstone_ore log log2 magenta_shulker_box magma melon_block melon_stem mob_spawner monster_egg
    mossy_cobblestone mycelium nether_brick nether_brick_fence nether_brick_stairs nether_wart
    nether_wart_block netherrack noteblock oak_stairs observer obsidian orange_shulker_box packed_ice
    pink_shulker_box piston piston_extension piston_head planks portal potatoes powered_comparator
    powered_repeater prismarine pumpkin pumpkin_stem purple_shulker_box purpur_block purpur_double_slab
    purpur_pillar purpur_slab purpur_stairs quartz_block quartz_ore quartz_stairs rail red_flower
    red_mushroom red_mushroom_block red_nether_brick red_sandstone red_sandstone_stairs red_shulker_box
    redstone_block redstone_lamp redstone_ore redstone_torch redstone_wire reeds repeating_command_block
    sand sandstone sandstone_stairs sapling sea_lantern silver_shulker_box skull slime snow snow_layer
    soul_sand sponge spruce_door spruce_fence spruce_fence_gate spruce_stairs stained_glass
    stained_glass_pane stained_hardened_clay standing_banner standing_sign sticky_piston stone
    stone_brick_stairs stone_button stone_pressure_plate stone_slab stone_slab2 stone_stairs stonebrick
    structure_block structure_void tallgrass tnt torch trapdoor trapped_chest tripwire tripwire_hook
    unlit_redstone_torch unpowered_comparator unpowered_repeater vine wall_banner wall_sign water waterlily
    web wheat white_shulker_box wooden_button wooden_door wooden_pressure_plate wooden_slab wool
    yellow_flower yellow_shulker_box
""")

ITEMS = _parse_names("""
    acacia_boat acacia_door apple armor_stand arrow baked_potato banner bed beef beetroot beetroot_seeds
    beetroot_soup birch_boat birch_door blaze_powder blaze_rod boat bone book bow bowl bread brewing_stand
    brick bucket cake carrot carrot_on_a_stick cauldron chainmail_boots chainmail_chestplate
    chainmail_helmet chainmail_leggings chest_minecart chicken chorus_fruit chorus_fruit_popped clay_ball
    clock coal command_block_minecart comparator compass cooked_beef cooked_chicken cooked_fish
    cooked_mutton cooked_porkchop cooked_rabbit cookie dark_oak_boat dark_oak_door diamond diamond_axe
    diamond_boots diamond_chestplate diamond_helmet diamond_hoe diamond_horse_armor diamond_leggings
    diamond_pickaxe diamond_shovel diamond_sword dragon_breath dye egg elytra emerald enchanted_book
    ender_eye ender_pearl experience_bottle feather fermented_spider_eye filled_map fire_charge
    firework_charge fireworks fish fishing_rod flint flint_and_steel flower_pot furnace_minecart ghast_tear
    glass_bottle glowstone_dust gold_ingot gold_nugget golden_apple golden_axe golden_boots golden_carrot
    golden_chestplate golden_helmet golden_hoe golden_horse_armor golden_leggings golden_pickaxe
    golden_shovel golden_sword gunpowder hopper_minecart iron_axe iron_boots iron_chestplate iron_door
    iron_helmet iron_hoe iron_horse_armor iron_ingot iron_leggings iron_nugget iron_pickaxe iron_shovel
    iron_sword item_frame jungle_boat jungle_door lava_bucket lead leather leather_boots leather_chestplate
    leather_helmet leather_leggings lingering_potion magma_cream map melon melon_seeds milk_bucket minecart
    mushroom_stew mutton name_tag nether_star nether_wart netherbrick painting paper poisonous_potato
    porkchop potato potion prismarine_crystals prismarine_shard pumpkin_pie pumpkin_seeds quartz rabbit
    rabbit_foot rabbit_hide rabbit_stew record_11 record_13 record_blocks record_cat record_chirp record_far
    record_mall record_mellohi record_stal record_strad record_wait record_ward redstone reeds repeater
    rotten_flesh saddle shears shield shulker_shell sign skull slime_ball snowball spawn_egg speckled_melon
    spectral_arrow spider_eye splash_potion spruce_boat spruce_door stick stone_axe stone_hoe stone_pickaxe
    stone_shovel stone_sword string sugar tipped_arrow tnt_minecart totem_of_undying water_bucket wheat
    wheat_seeds wooden_axe wooden_door wooden_hoe wooden_pickaxe wooden_shovel wooden_sword writable_book
    written_book
""")

CONTAINERS = _parse_names("""
    black_shulker_box blue_shulker_box brown_shulker_box chest cyan_shulker_box dispenser dropper
    gray_shulker_box green_shulker_box hopper light_blue_shulker_box lime_shulker_box magenta_shulker_box
    orange_shulker_box pink_shulker_box purple_shulker_box red_shulker_box silver_shulker_box trapped_chest
    white_shulker_box yellow_shulker_box
""")

COLORS = _parse_names("""
    BLACK BLUE BROWN CYAN GRAY GREEN LIGHT_BLUE LIME MAGENTA ORANGE PINK PURPLE RED SILVER WHITE YELLOW
""")

FACES = _parse_names("""
    DOWN DOWN_X DOWN_Z EAST NORTH SOUTH UP UP_X UP_Z WEST
""")

VARIANTS = _parse_names("""
    A3 A4 A_sharp_3 A_sharp_4 B3 B4 Bat Blaze C4 C5 C_sharp_4 C_sharp_5 CaveSpider Chicken Cow Creeper D4 D5
    D_sharp_4 D_sharp_5 Donkey E4 E5 ElderGuardian EnderDragon Enderman Endermite EvocationIllager F4 F5
    F_sharp_3 F_sharp_4 F_sharp_5 G3 G4 G_sharp_3 G_sharp_4 Ghast Giant Guardian Horse Husk LavaSlime Llama
    Mule MushroomCow Ozelot Pig PigZombie PolarBear Rabbit Sheep Shulker Silverfish Skeleton SkeletonHorse
    Slime SnowMan Spider Squid Stray Vex Villager VillagerGolem VindicationIllager Witch WitherBoss
    WitherSkeleton Wolf Zombie ZombieHorse ZombieVillager acacia allium andesite ascending_east
    ascending_north ascending_south ascending_west birch blue_orchid bottom chiseled_brick cobblestone
    cracked_brick dandelion dark_oak diorite east_west foot granite head houstonia jungle lower mossy_brick
    north_east north_south north_west oak orange_tulip oxeye_daisy pink_tulip poppy red_tulip
    smooth_andesite smooth_diorite smooth_granite south_east south_west spruce stone stone_brick top upper
    white_tulip
""")

INVENTORY_ITEMS = BLOCKS | ITEMS

# In the order of their numeric IDs, which a flat world's layers can use.
_BLOCKS_IN_ID_ORDER = """
    air stone grass dirt cobblestone planks sapling bedrock flowing_water water flowing_lava lava sand gravel
    gold_ore iron_ore coal_ore log leaves sponge glass lapis_ore lapis_block dispenser sandstone noteblock bed
    golden_rail detector_rail sticky_piston web tallgrass deadbush piston piston_head wool piston_extension
    yellow_flower red_flower brown_mushroom red_mushroom gold_block iron_block double_stone_slab stone_slab
    brick_block tnt bookshelf mossy_cobblestone obsidian torch fire mob_spawner oak_stairs chest redstone_wire
    diamond_ore diamond_block crafting_table wheat farmland furnace lit_furnace standing_sign wooden_door
    ladder rail stone_stairs wall_sign lever stone_pressure_plate iron_door wooden_pressure_plate redstone_ore
    lit_redstone_ore unlit_redstone_torch redstone_torch stone_button snow_layer ice snow cactus clay reeds
    jukebox fence pumpkin netherrack soul_sand glowstone portal lit_pumpkin cake unpowered_repeater
    powered_repeater stained_glass trapdoor monster_egg stonebrick brown_mushroom_block red_mushroom_block
    iron_bars glass_pane melon_block pumpkin_stem melon_stem vine fence_gate brick_stairs stone_brick_stairs
    mycelium waterlily nether_brick nether_brick_fence nether_brick_stairs nether_wart enchanting_table
    brewing_stand cauldron end_portal end_portal_frame end_stone dragon_egg redstone_lamp lit_redstone_lamp
    double_wooden_slab wooden_slab cocoa sandstone_stairs emerald_ore ender_chest tripwire_hook tripwire
    emerald_block spruce_stairs birch_stairs jungle_stairs command_block beacon cobblestone_wall flower_pot
    carrots potatoes wooden_button skull anvil trapped_chest light_weighted_pressure_plate
    heavy_weighted_pressure_plate unpowered_comparator powered_comparator daylight_detector redstone_block
    quartz_ore hopper quartz_block quartz_stairs activator_rail dropper stained_hardened_clay
    stained_glass_pane leaves2 log2 acacia_stairs dark_oak_stairs slime barrier iron_trapdoor prismarine
    sea_lantern hay_block carpet hardened_clay coal_block packed_ice double_plant standing_banner wall_banner
    daylight_detector_inverted red_sandstone red_sandstone_stairs double_stone_slab2 stone_slab2
    spruce_fence_gate birch_fence_gate jungle_fence_gate dark_oak_fence_gate acacia_fence_gate spruce_fence
    birch_fence jungle_fence dark_oak_fence acacia_fence spruce_door birch_door jungle_door acacia_door
    dark_oak_door end_rod chorus_plant chorus_flower purpur_block purpur_pillar purpur_stairs
    purpur_double_slab purpur_slab end_bricks beetroots grass_path end_gateway repeating_command_block
    chain_command_block frosted_ice magma nether_wart_block red_nether_brick bone_block structure_void
    observer
"""
BLOCK_BY_ID = {str(block_id): name for block_id, name in enumerate(_BLOCKS_IN_ID_ORDER.split())}
