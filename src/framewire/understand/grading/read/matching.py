"""Matching the steps of a rubric with what was clicked and typed. No pixels and no model: only words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from framewire.changes.finder import Moment
from framewire.sampling.labels import clock_label
from framewire.understand.grading.grades import Finding
from framewire.understand.grading.read.wording import Term, Wording, analyse, is_plain, words

# The most changes that one step may take: select a file, open a menu, pick, type, confirm.
MAX_SPAN = 5
# Of a step that names no value or label, at least this share of the words must be seen.
MIN_COVERAGE = 1 / 3
_REFUSALS = {"cancel", "no", "close", "dismiss"}


@dataclass(frozen=True, kw_only=True)
class TranscribedAction:
    """An `Action` once it has been read. `picked_at` and `undoes` are the positions of other events."""

    moment: Moment
    clicked: bool
    target: str = ""
    shown: str = ""
    offered: str = ""
    picked_at: int | None = None
    turned_on: bool | None = None
    undoes: int | None = None

    @cached_property
    def is_dialog(self) -> bool:
        return "cancel" in words(self.offered)

    @cached_property
    def done_words(self) -> list[str]:
        """A dialog's text says what is being done; a menu's says only what could be."""
        return words(f"{self.target} {self.shown} {self.offered if self.is_dialog else ''}")

    def __str__(self) -> str:
        if self.turned_on is not None:
            return f'turned "{self.target}" {"on" if self.turned_on else "off"}'
        did = (f'clicked "{self.target}"' if self.target else "clicked") if self.clicked else ""
        return (
            " and ".join(filter(None, [did, self.shown and f'"{self.shown}" appeared'])) or "a key changed it"
        )


@dataclass(kw_only=True)
class _Candidate:
    """Consecutive events that may be one step. `flaw` says why they do not complete it."""

    span: range
    used: list[int]
    seen: set[Term]
    coverage: float
    flaw: str = ""
    unsure: bool = False
    undone_at: int | None = None


def match_steps(descriptions: Sequence[str], events: Sequence[TranscribedAction]) -> list[Finding]:
    wordings = [analyse(description) for description in descriptions]
    candidates = [list(_candidates(wording, events)) for wording in wordings]
    chosen = _assign(candidates)
    taken = {position for candidate in chosen.values() for position in candidate.span}
    findings = []
    for n, wording in enumerate(wordings):
        if n in chosen:
            findings.append(_found(chosen[n], events, {candidate.span[-1] for candidate in chosen.values()}))
        elif wording.presses_key and not wording.terms:
            findings.append(_key_press(n, chosen, events, taken))
        elif not wording.terms:
            findings.append(Finding(completed=None, notes="The step names no label or value to look for."))
        elif events and not any(event.done_words for event in events):
            findings.append(Finding(completed=None, notes="No text could be read where the screen changed."))
        elif events and not wording.typed and not any(event.clicked for event in events):
            findings.append(Finding(completed=None, notes="No pointer was found, so clicks cannot be told."))
        else:
            findings.append(_not_found(wording, candidates[n], events, taken))
    return findings


def _candidates(wording: Wording, events: Sequence[TranscribedAction]) -> Iterator[_Candidate]:
    hits = [{term for term in wording.terms if any(map(term.matches, it.done_words))} for it in events]
    for last in (n for n, found in enumerate(hits) if found):
        seen, used = set[Term](), list[int]()
        for first in range(last, max(last - MAX_SPAN, -1), -1):
            if hits[first] <= seen:
                continue
            seen, used = seen | hits[first], [first, *used]
            candidate = _Candidate(
                span=range(first, last + 1), used=used, seen=seen, coverage=len(seen) / len(wording.terms)
            )
            _examine(candidate, wording, events, hits[last])
            yield candidate


def _examine(
    candidate: _Candidate, wording: Wording, events: Sequence[TranscribedAction], last_hits: set[Term]
) -> None:
    first, last = candidate.span[0], candidate.span[-1]
    unseen = [term for term in wording.terms if term not in candidate.seen]
    menus = [it for n, it in enumerate(events[: last + 1]) if it.picked_at == first or n >= first]
    on_offer = [word for menu in menus if not menu.is_dialog for word in words(menu.offered)]
    passed_over = [term.word for term in unseen if any(map(term.matches, on_offer))]
    candidate.undone_at = next((n for n, event in enumerate(events) if event.undoes == last), None)
    # What is done inside a dialog counts only once the dialog is confirmed.
    for dialog in events[max(last - MAX_SPAN, 0) : last + 1]:
        if dialog.is_dialog and dialog.picked_at is not None and dialog.picked_at >= last:
            candidate.span = range(first, dialog.picked_at + 1)
    ending = events[candidate.span[-1]]
    refused = set(words(ending.target)) & _REFUSALS - {term.word for term in wording.terms}

    if missing := [term.word for term in unseen if term.kind == "literal"]:
        candidate.flaw = f"{_quoted(missing)} was not seen"
    elif passed_over:
        candidate.flaw = f"{_quoted(passed_over)} was on offer and was not picked"
    elif not wording.is_literal and (
        candidate.coverage < MIN_COVERAGE
        or any(_has_other_word(wording, candidate, events[n]) for n in candidate.used)
    ):
        candidate.flaw = f"{_quoted([term.word for term in unseen])} was not seen"
    elif wording.typed and wording.typed not in last_hits:
        candidate.flaw = f'"{wording.typed.word}" was entered somewhere else'
    elif refused and len(words(ending.target)) == 1:
        candidate.flaw = "it was cancelled"
    elif ending.turned_on is not None and _wrong_way(wording, ending):
        candidate.flaw = "it was switched the wrong way"
    elif commands := [term.word for term in unseen if term.kind == "command"]:
        # The command may have been an icon or a shortcut, so where the thing itself was touched nobody knows.
        candidate.flaw, candidate.unsure = f"{_quoted(commands)} was not seen", wording.is_literal


def _wrong_way(wording: Wording, toggle: TranscribedAction) -> bool:
    return toggle.undoes is not None if wording.turns_on is None else wording.turns_on != toggle.turned_on


def _has_other_word(wording: Wording, candidate: _Candidate, event: TranscribedAction) -> bool:
    """Whether the label has another word in place of an unseen one: "push alerts" for "email alerts"."""
    label = [word for word in words(event.target) if not is_plain(word)]
    for n, term in enumerate(wording.terms):
        for at in (at for at, word in enumerate(label) if term.matches(word)):
            for side in (-1, 1):
                both_have_one = 0 <= n + side < len(wording.terms) and 0 <= at + side < len(label)
                if both_have_one and wording.terms[n + side] not in candidate.seen:
                    return True
    return False


def _assign(candidates: list[list[_Candidate]]) -> dict[int, _Candidate]:
    """Give each step its best candidate, surest first. One change does not complete two steps."""
    flawless = [(step, it) for step, options in enumerate(candidates) for it in options if not it.flaw]
    flawless.sort(
        key=lambda pair: (
            pair[1].undone_at is not None,
            -pair[1].coverage,
            -len(pair[1].seen),
            len(pair[1].span),
        )
    )
    chosen: dict[int, _Candidate] = {}
    for step, candidate in flawless:
        ends = {other.used[-1] for other in chosen.values()}
        busy = {position for other in chosen.values() for position in other.span}
        # "Click B2" may be part of "Type 5 into B2", but a step's parts are not spread around another step.
        interrupted = ends & set(candidate.span[: candidate.span.index(candidate.used[-1])]) - set(
            candidate.used
        )
        borrowed = candidate.used[-1] in (ends if candidate.coverage == 1 else busy)
        if step not in chosen and not interrupted and not borrowed:
            chosen[step] = candidate
    return chosen


def _found(candidate: _Candidate, events: Sequence[TranscribedAction], asked_for: set[int]) -> Finding:
    summary = _summary(candidate, events)
    # Turning something off again is no mistake where a later step asks for it.
    if candidate.undone_at is None or candidate.undone_at in asked_for:
        return _finding(True, f"{summary}.", events[candidate.span[-1]])
    undoing = events[candidate.undone_at].moment
    notes = f"{summary}, but that was undone at {clock_label(undoing.seconds)}."
    return _finding(False, notes, events[candidate.span[-1]], undone=True)


def _not_found(
    wording: Wording, candidates: list[_Candidate], events: Sequence[TranscribedAction], taken: set[int]
) -> Finding:
    attempts = [it for it in candidates if it.flaw and not taken & set(it.used)]
    # One incidental word in common does not make something an attempt at the step.
    attempts = [it for it in attempts if len(it.seen) > 1 or any(term.kind != "hint" for term in it.seen)]
    if not attempts:
        wanted = _quoted([term.word for term in wording.terms])
        return Finding(completed=False, notes=f"No click or typing was found for {wanted}.")
    best = max(attempts, key=lambda it: (it.coverage, -len(it.span)))
    notes = f"{_summary(best, events)}, but {best.flaw}."
    return _finding(None if best.unsure else False, notes, events[best.span[-1]])


def _key_press(
    step: int, chosen: dict[int, _Candidate], events: Sequence[TranscribedAction], taken: set[int]
) -> Finding:
    """A key leaves no words. Look between the neighbouring steps for a change that no click explains."""
    after = max((it.span[-1] for n, it in chosen.items() if n < step), default=-1)
    until = min(
        (it.span[-1] for n, it in chosen.items() if n > step and it.span[-1] > after), default=len(events)
    )
    for n in range(after + 1, until):
        follows_on = n == after + 1 or not events[n - 1].clicked
        if follows_on and not events[n].clicked and n not in taken:
            taken.add(n)
            notes = "The screen changed without a click at this point. Which key it was cannot be seen."
            return _finding(True, notes, events[n])
    return Finding(completed=False, notes="The screen did not change without a click at this point.")


def _finding(
    completed: bool | None, notes: str, event: TranscribedAction, *, undone: bool = False
) -> Finding:
    at_before = bool(event.target) and not (event.shown or event.offered) and event.turned_on is None
    return Finding(completed=completed, notes=notes, moment=event.moment, at_before=at_before, undone=undone)


def _summary(candidate: _Candidate, events: Sequence[TranscribedAction]) -> str:
    summary = ", then ".join(str(events[n]) for n in sorted({*candidate.used, candidate.span[-1]}))
    return summary[0].upper() + summary[1:]


def _quoted(texts: Sequence[str]) -> str:
    return ", ".join(f'"{text}"' for text in texts)
