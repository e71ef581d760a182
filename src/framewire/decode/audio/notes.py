"""What the report says about a span of audio."""

from dataclasses import replace

from framewire.decode.audio.placing import Block
from framewire.media import Damage
from framewire.sampling.timeline import overlaps

# Damage that lies closer together is one stretch.
_NEAR_SECONDS = 0.5


class Notes:
    """Follows the blocks in order, and keeps what touches the span. `has_failures` counts the rest too."""

    def __init__(self, start: float, end: float) -> None:
        self._start, self._end = start, end
        self.damage: list[Damage] = []
        self.repairs: list[str] = []
        self.has_failures = False
        self._form: tuple[int, int] | None = None

    def see(self, block: Block) -> None:
        if block.frame and self.damage and self.damage[-1].end is None:
            # One of several recordings was cut short, and the next has begun.
            self.damage[-1] = replace(self.damage[-1], end=max(block.start, self.damage[-1].start))
        if block.gap or block.damage:
            self._see_break(block)
        if block.frame:
            form = (block.rate, block.frame.layout.nb_channels)
            self._form = self._form or form
            if form != self._form and self._touches(block.start, block.end):
                self.add_repair("the audio's rate or channels change midway, and were converted")

    def add_repair(self, what: str) -> None:
        if what not in self.repairs:
            self.repairs.append(what)

    def add_damage(self, start: float, end: float | None, reason: str) -> None:
        self.has_failures = True
        if not self._touches(start, end):
            return
        if self._follows_damage(start):
            self.damage[-1] = replace(self.damage[-1], end=end and max(end, self.damage[-1].end or 0))
        else:
            self.damage.append(Damage(start=max(0.0, start), end=end, reason=reason))

    def damage_within(self, start: float, end: float) -> list[Damage]:
        return [it for it in self.damage if overlaps(it.start, it.end, start, end)]

    def _see_break(self, block: Block) -> None:
        start, end = sorted((block.start - block.gap / block.rate, block.start))
        if block.damage and not block.frame:
            self.add_damage(min(start, block.end), max(end, block.end), block.damage)
        elif block.gap and ((block.damage and block.gap > 0) or self._follows_damage(start)):
            self.add_damage(start, end, block.damage)
        elif block.gap > 0 and self._touches(start, end):
            self.add_repair("gaps in the audio's times were filled with silence")
        elif block.gap and self._touches(start, end):
            self.add_repair("where the audio's times overlap, the later samples were kept")

    def _touches(self, start: float, end: float | None) -> bool:
        return overlaps(start, end, self._start, self._end)

    def _follows_damage(self, seconds: float) -> bool:
        return bool(self.damage) and seconds - (self.damage[-1].end or seconds) < _NEAR_SECONDS
