"""The window of `cairn play`: the game view on the left, and the agent's observation on the right."""

import os
from collections.abc import Iterator

import numpy as np

from env_bridge.mission.validation import TICK_MS
from env_bridge.tools.play.session import PlaySession
from env_bridge.utils.errors import InputError
from env_bridge.utils.extras import require_extra_imports

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
with require_extra_imports("play"):
    import pygame

# Sizes are in pixels.
VIEW_WIDTH, VIEW_HEIGHT, FRAME_SIDE, MARGIN, LINE_HEIGHT = 640, 480, 252, 16, 22
BACKGROUND_COLOR, TEXT_COLOR = (24, 26, 30), (235, 235, 235)
HINT_COLOR, ACHIEVED_COLOR = (150, 155, 165), (120, 220, 130)
Color = tuple[int, int, int]


class PlayWindow:
    def __init__(self) -> None:
        try:
            pygame.display.init()
        except pygame.error as error:
            raise InputError(f"cannot open a window: {error}") from None
        if pygame.display.get_driver() in ("offscreen", "dummy") and "SDL_VIDEODRIVER" not in os.environ:
            raise InputError(
                "there is no display for the window; `cairn check --frame` saves a frame to a file"
            )
        pygame.font.init()
        self._font = pygame.font.Font(None, 24)

    def run_session(self, session: PlaySession) -> None:
        """Returns when the user closes the window."""
        spec = session.task.spec
        help_lines = self._format_key_help(session)
        height = max(
            VIEW_HEIGHT + LINE_HEIGHT * (len(help_lines) + 1),
            FRAME_SIDE + LINE_HEIGHT * (len(spec.subgoals) + 8),
        )
        screen = pygame.display.set_mode((VIEW_WIDTH + FRAME_SIDE + 3 * MARGIN, height + 2 * MARGIN))
        pygame.display.set_caption(f"Cairn: {spec.mission}")
        clock = pygame.time.Clock()
        while self._handle_events(session):
            session.advance_tick()
            self._draw_screen(screen, session, help_lines)
            pygame.display.flip()
            if session.outcome or not session.task.backend.realtime:  # else `Task.step` blocks for a tick
                clock.tick(1000 / max(session.task.mission.ms_per_tick, TICK_MS))

    def close(self) -> None:
        pygame.quit()

    def _handle_events(self, session: PlaySession) -> bool:
        """Returns False if the user quits."""
        for event in pygame.event.get():
            key = pygame.key.name(event.key) if event.type in (pygame.KEYDOWN, pygame.KEYUP) else None
            if event.type == pygame.QUIT or key == "escape":
                return False
            if key == "r" and event.type == pygame.KEYDOWN:
                session.start_episode()
            elif key and event.type == pygame.KEYDOWN:
                session.keyboard.press_key(key)
            elif key:
                session.keyboard.release_key(key)
        return True

    def _draw_screen(self, screen: pygame.Surface, session: PlaySession, help_lines: list[str]) -> None:
        screen.fill(BACKGROUND_COLOR)
        panel_x = VIEW_WIDTH + 2 * MARGIN
        screen.blit(_to_surface(session.task.backend.picture(0, VIEW_WIDTH, VIEW_HEIGHT)), (MARGIN, MARGIN))
        frame = _to_surface(np.dstack([session.last_step.frames[0]] * 3))
        screen.blit(pygame.transform.scale(frame, (FRAME_SIDE, FRAME_SIDE)), (panel_x, MARGIN))
        for line_index, (text, color) in enumerate(_format_panel_lines(session)):
            screen.blit(
                self._font.render(text, True, color),
                (panel_x, MARGIN + FRAME_SIDE + 6 + line_index * LINE_HEIGHT),
            )
        for line_index, text in enumerate(help_lines):
            screen.blit(
                self._font.render(text, True, HINT_COLOR),
                (MARGIN, 2 * MARGIN + VIEW_HEIGHT + line_index * LINE_HEIGHT),
            )

    def _format_key_help(self, session: PlaySession) -> list[str]:
        keys_by_command: dict[str, list[str]] = {}
        for key, command in session.keyboard.bindings.items():
            keys_by_command.setdefault(command, []).append(key.upper())
        hints = [f"{' or '.join(keys)}: {command}" for command, keys in keys_by_command.items()]
        lines = [""]
        for hint in [*hints, "R: restart", "ESC: quit"]:
            if self._font.size(lines[-1] + hint)[0] > VIEW_WIDTH:
                lines.append("")
            lines[-1] += hint + " " * 6
        return lines


def _format_panel_lines(session: PlaySession) -> Iterator[tuple[str, Color]]:
    spec, step = session.task.spec, session.last_step
    x, y, z, yaw, _ = step.pose[0]
    yield "Agent observation", HINT_COLOR
    yield f"tick {step.clock[0]} of {spec.max_ticks}, return {session.episode_return:.2f}", TEXT_COLOR
    yield f"x {x:.1f}  y {y:.1f}  z {z:.1f}  yaw {yaw:.0f}", TEXT_COLOR
    yield "", TEXT_COLOR
    yield "Subgoals" if spec.subgoals else "No subgoals", HINT_COLOR
    for name in spec.subgoals:
        yield (
            (f"{name}: tick {session.subgoal_clocks[name]}", ACHIEVED_COLOR)
            if name in session.subgoal_clocks
            else (name, TEXT_COLOR)
        )
    if session.outcome:
        yield "", TEXT_COLOR
        yield f"{session.outcome.capitalize()}. Press R.", TEXT_COLOR


def _to_surface(image: np.ndarray) -> pygame.Surface:
    return pygame.surfarray.make_surface(image.swapaxes(0, 1))
