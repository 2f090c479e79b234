"""A claim of the paper, and the finding that a study makes of it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from carrylens.claims.parts import INCONCLUSIVE, NOT_TESTED, REFUTED, SUPPORTED, Part, shown
from carrylens.measurements import tables
from carrylens.measurements.measurement import Measurement, Requires
from carrylens.measurements.results import ADDS, Group

ONLY_PLAIN_ADDITION = "It is about plain addition, and this model subtracts or writes a sign."


@dataclass(frozen=True)
class Evidence:
    """What one recipe's runs show about a claim."""

    sentence: str
    parts: tuple[Part, ...]
    any_part: bool = False  # whether one part that holds is enough
    ruled_out: frozenset[str] = frozenset()  # verdicts that a failed control leaves inconclusive


@dataclass(frozen=True)
class Needs:
    """The runs that a claim is about."""

    presets: tuple[str, ...]  # what a full study trains for it
    tables: tuple[Measurement, ...]  # all that its judge reads
    why_untestable: Callable[[Group], str | None] = lambda group: None
    a_model_that_adds: bool = True
    control_tables: tuple[Measurement, ...] = ()  # what it reads only of the other groups
    plain_addition: bool = True  # False if its judge can read the tables of any operation


@dataclass(frozen=True)
class Claim:
    id: str
    section: str
    statement: str
    rule: str
    needs: Needs
    # Takes the group to judge, and all the study's groups for comparison. Text says why not.
    judge: Callable[[Group, Sequence[Group]], Evidence | str]


@dataclass(frozen=True)
class RecipeFinding:
    recipe: str
    runs: int
    verdict: str
    sentence: str
    parts: tuple[Part, ...]
    verdict_without: dict[str, str] = field(default_factory=dict)  # as in `Part`


@dataclass(frozen=True)
class Finding:
    """A verdict on one claim, with the rule that gave it and each recipe's evidence.

    `verdict_without` is empty unless the verdict is fragile. Then it names each run whose absence
    would change the verdict, with the verdict that the other runs give.
    """

    id: str
    verdict: str
    section: str
    claim: str
    sentence: str
    rule: str
    recipes: tuple[RecipeFinding, ...]
    verdict_without: dict[str, str] = field(default_factory=dict, hash=False)


def find(claim: Claim, groups: Sequence[Group]) -> Finding:
    judged, reasons, not_adding, turned_down = [], [], [], []
    # Hiding the other tables keeps `Needs` complete, so no verdict rests on a stale one unseen.
    declared = (tables.ACCURACY, *claim.needs.tables)
    compared = (*declared, *claim.needs.control_tables)
    comparable = [group.only(compared) for group in groups if group.stale.isdisjoint(compared)]
    for group in groups:
        if reason := _why_untestable(claim.needs, group):
            reasons.append(reason)
        elif claim.needs.a_model_that_adds and not group.adding:
            not_adding.append(_does_not_add(group))
        elif isinstance(found := _judge_recipe(claim, group.only(declared), comparable), str):
            reasons.append(found)
            turned_down.append(group.name)
        else:
            judged.append(found)

    if not judged:
        # In a study that has a plain adder, what matters is why that one cannot test it.
        telling = [why for why in [*not_adding, *reasons] if why != ONLY_PLAIN_ADDITION]
        sentence = " ".join(dict.fromkeys(telling or reasons))
        return Finding(
            claim.id, NOT_TESTED, claim.section, claim.statement, sentence, claim.rule, ()
        )
    verdict = _study_verdict(recipe.verdict for recipe in judged)
    without = _study_verdict_without(judged, verdict)
    sentences = [_study_sentence(judged, verdict, len(groups)), fragility(without), *not_adding]
    if turned_down:
        sentences.append(f"It could not be tested in {', '.join(turned_down)}.")
    sentence = " ".join(filter(None, sentences))
    return Finding(
        claim.id,
        verdict,
        claim.section,
        claim.statement,
        sentence,
        claim.rule,
        tuple(judged),
        without,
    )


def _why_untestable(needs: Needs, group: Group) -> str | None:
    if group.is_labelled and needs.plain_addition:
        return ONLY_PLAIN_ADDITION
    if reason := needs.why_untestable(group):
        return reason
    if group.unusual_start and any(m.requires is not Requires.MODEL for m in needs.tables):
        return group.unusual_start
    for table in needs.tables:
        if why := group.unmeasured.get(table):
            return f"{why[0].upper()}{why[1:]}."
    if not group.has(tables.ACCURACY, *needs.tables):
        return "Its measurements are not stored. Run the same study again to make them."
    if stale := sorted(m.name for m in group.stale & {tables.ACCURACY, *needs.tables}):
        return (
            f"It reads tables that another version of carrylens measured ({', '.join(stale)}). "
            "Run the same study again to measure them anew."
        )
    return None


def _does_not_add(group: Group) -> str:
    best = shown(max(run.accuracy for run in group.runs), "share")
    if len(group.runs) == 1:
        who = f"{group.name} does not add: it gets"
    else:
        who = f"No seed of {group.name} adds: the best gets"
    return f"{who} {best} of whole answers right, and testing this takes {ADDS:.0%}."


def _judge_recipe(claim: Claim, group: Group, groups: Sequence[Group]) -> RecipeFinding | str:
    evidence = claim.judge(group, groups)
    if isinstance(evidence, str):
        return evidence
    deciding = [part for part in evidence.parts if part.decides]
    notes = [evidence.sentence]
    if unknown := max(part.unknown for part in deciding):
        notes.append(
            f"Up to {shown(unknown, 'share')} of the cases cannot tell, and count for neither side."
        )

    # Seeds that do not add stay in every figure, but they alone must not refute a claim about
    # how a model adds. So a refutation has to hold among the seeds that add, too.
    among_adders: Evidence | str = evidence
    failed = len(group.runs) - len(group.adding)
    if claim.needs.a_model_that_adds and failed:
        among_adders = claim.judge(replace(group, runs=group.adding), groups)
        notes.append(f"{failed} of the {len(group.runs)} seeds never learnt to add, and count too.")

    def verdict_of_recipe(without: str | None = None) -> str:
        verdict = _verdict(evidence, without)
        if verdict == REFUTED and _verdict(among_adders, without) != REFUTED:
            return INCONCLUSIVE
        return verdict

    verdict = verdict_of_recipe()
    if verdict != _verdict(evidence):
        notes.append("The seeds that add do not refute it.")
    left_out = {run.name: verdict_of_recipe(without=run.name) for run in group.runs}
    without = {run: other for run, other in left_out.items() if other != verdict}
    sentence = " ".join(notes)
    return RecipeFinding(group.name, len(group.runs), verdict, sentence, evidence.parts, without)


def _verdict(evidence: Evidence | str, without: str | None = None) -> str:
    """What the deciding parts say together, on all seeds or with one left out."""
    if isinstance(evidence, str):
        return NOT_TESTED
    verdicts = {
        part.verdict_without.get(without, part.verdict) if without else part.verdict
        for part in evidence.parts
        if part.decides
    }
    one_is_enough = SUPPORTED if evidence.any_part else REFUTED
    if one_is_enough in verdicts:
        verdict = one_is_enough
    else:
        verdict = verdicts.pop() if len(verdicts) == 1 else INCONCLUSIVE
    return INCONCLUSIVE if verdict in evidence.ruled_out else verdict


def _study_verdict(verdicts: Iterable[str]) -> str:
    """A verdict belongs to a recipe, so it stands for the study only if no recipe opposes it."""
    decided = set(verdicts) - {INCONCLUSIVE}
    return decided.pop() if len(decided) == 1 else INCONCLUSIVE


def _study_verdict_without(judged: Sequence[RecipeFinding], verdict: str) -> dict[str, str]:
    without = {}
    for run in [run for recipe in judged for run in recipe.verdict_without]:
        other = _study_verdict(recipe.verdict_without.get(run, recipe.verdict) for recipe in judged)
        if other != verdict:
            without[run] = other
    return without


def _study_sentence(judged: Sequence[RecipeFinding], verdict: str, recipes: int) -> str:
    leading = next((recipe for recipe in judged if recipe.verdict == verdict), judged[0])
    if len(judged) == 1:
        sentence = leading.sentence if recipes == 1 else f"In {leading.recipe}: {leading.sentence}"
        if leading.runs == 1 and any(part.seeds for part in leading.parts):
            return f"{sentence} This speaks of this one model alone."
        return sentence
    each = "; ".join(f"{recipe.recipe}: {recipe.verdict}" for recipe in judged)
    if {SUPPORTED, REFUTED} <= {recipe.verdict for recipe in judged}:
        return f"The recipes disagree ({each})."
    if all(recipe.verdict == verdict for recipe in judged):
        others = ", ".join(recipe.recipe for recipe in judged[1:])
        return f"In {leading.recipe}: {leading.sentence} The verdict is the same in {others}."
    return f"In {leading.recipe}: {leading.sentence} By recipe, {each}."


def fragility(verdict_without: dict[str, str]) -> str:
    if not verdict_without:
        return ""
    runs = list(verdict_without)
    who = runs[0] if len(runs) == 1 else f"any one of {len(runs)} seeds"
    verdicts = " or ".join(sorted(set(verdict_without.values())))
    return f"Fragile: without {who}, it would be {verdicts}."
