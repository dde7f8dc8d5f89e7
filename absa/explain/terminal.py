"""Explanations for a terminal. Every string goes in as `Text`, so none is read as markup."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from absa.explain.cases import Case, Piece, Verdict, depth
from absa.explain.mined import EFFECTS, Mined, Round
from absa.io.escaping import visible

_COLOURS = {"positive": "green", "negative": "red", "active": "green", "misleading": "red"}
_NOTABLE = 0.15  # without colour, the least weight that is written out, a row's peak aside
_FAINT = 0.03


def key(console: Console) -> str:
    if _has_shades(console):
        return "The deeper a word's shade, the more attention it got."
    return "Words in brackets got the most attention; the number is their share."


def show_case(console: Console, case: Case, names: Sequence[str], *, detection: bool) -> None:
    """The sentence, then a row for each model and aspect."""
    console.print(Text(visible(case.sentence.text), "bold"), soft_wrap=True)
    shades = _has_shades(console)
    if not case.lines:
        console.print("  no aspect found")
    for model, name in enumerate(names):
        if len(names) > 1 and (case.lines or detection):
            console.print(Text("  " + name, "italic"), soft_wrap=True)
        rows = []
        for aspect, gold, verdicts in case.lines:
            verdict = verdicts[model]
            text = _shaded(verdict.pieces if verdict else (), shades)
            rows.append((Text(visible(aspect)), _verdict(verdict, gold), text))
        for category, chance, pieces in case.detections[model] if detection else ():
            found = Text(f"mentioned {chance:4.0%}", "" if chance > 0.5 else "dim")
            rows.append((Text(visible(category) + "?"), found, _shaded(pieces, shades)))
        _table(console, rows)
    console.print()


def show_mined(console: Console, name: str, mined: Mined) -> None:
    console.print(Text(f"Words that PSS mined from the training data of {name}", "bold"))
    rows = [
        (Text(f"round {number}"), Text(", ".join(f"{counts[each]} {each}" for each in EFFECTS)))
        for number, counts in mined.counts.items()
    ]
    for effect, words in mined.commonest.items():
        listed = "  ".join(f"[{word}]×{count}" for word, count in words)
        rows.append((Text(effect, _COLOURS[effect]), Text(listed)))
    _table(console, rows)
    for term, rounds in mined.examples:
        console.print(Text("\n" + term, "bold"))
        _table(console, list(map(_round, rounds)))
    console.print()


def _round(round: Round) -> tuple[Text, ...]:
    text = Text()
    for part, role in round.parts:
        if role in EFFECTS:
            text.append(f"[{part}]", f"bold {_COLOURS[role]}")
        elif role == "hidden":
            text.append("<mask>", "dim")
        else:
            text.append(part, "underline" if role == "term" else "")
    title = Text(f"round {round.number}, {round.entropy:.2f} bits")
    return title, Text(round.effect, _COLOURS[round.effect]), text


def _has_shades(console: Console) -> bool:
    return console.color_system in ("256", "truecolor") and not console.no_color


def _table(console: Console, rows: Sequence[Sequence[Text]]) -> None:
    if rows:
        columns = (Column(overflow="fold") for _ in rows[0])
        table = Table.grid(*columns, padding=(0, 0, 0, 2), pad_edge=True)
        for row in rows:
            table.add_row(*row)
        console.print(table)


def _verdict(verdict: Verdict | None, gold: str | None) -> Text:
    if verdict is None:
        return Text("not one of the model's categories", "dim")
    label = verdict.label
    text = Text(f"{visible(label)} {verdict.probabilities[label]:4.0%}", _COLOURS.get(label, ""))
    if gold and gold != label:
        text.append(f"\nlabelled {visible(gold)}", "bold default")
    if verdict.undetected:
        text.append("\nnot detected", "dim default")
    return text


def _shaded(pieces: Sequence[Piece], shades: bool) -> Text:
    least = min(_NOTABLE, max((piece.weight or 0 for piece in pieces), default=0))
    text = Text()
    for word, weight, in_term, _ in pieces:
        style = "underline" if in_term else ""
        if weight and shades and weight >= _FAINT:
            deep = depth(weight)
            style += f" black on rgb(255,{round(255 - 85 * deep)},{round(235 * (1 - deep))})"
        elif weight and not shades and weight >= least:
            word = f"[{word} {weight:.2f}]"
        text.append(word, style)
    return text
