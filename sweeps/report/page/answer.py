"""The top of the page: what was chosen and by what margin, whether it is really better, and what the test rows said."""

from collections import Counter

from ...evaluate.results import Results
from ...metric_names import sign
from ...store.run import final_scores
from ..final_result import bound_text
from ..terminal import get_corrected_score, judged_key, ranked_families, status_counts
from ..text import Stored, count, mean_and_spread, metric_name, number


def _listed(names: list[str], joint: str = "and") -> str:
    return f" {joint} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def answer(results: Results) -> list[str]:
    summary = results.summary
    return [_choice(summary), _rivals(summary), _seal(summary, results.manifest["seal"])]


def _choice(summary: Stored) -> str:
    if not (chosen := summary["chosen"]):
        fates = status_counts(sum(map(Counter, summary["statuses"].values()), Counter()))
        return f"No trial is complete ({fates}), so nothing is chosen."
    key, metric = judged_key(summary), metric_name(summary["select"]["metric"], summary["task"])
    subject = "The choice" if summary["finished"] else "The sweep has not finished; the best so far"
    by_rule = ", the simplest that is nearly the best" * (summary["select"]["rule"] == "one_se")
    by_hand = ", picked by hand" if "picked" in chosen else by_rule
    scores = f"Its {metric} in validation is {mean_and_spread(chosen, key)}"
    if (corrected := get_corrected_score(summary)) not in (None, chosen[f"{key}_mean"]):
        scores += f", and {number(corrected)} when corrected for selection bias"
    margin = _format_margin(summary, metric)
    return f"{subject} is {chosen['family']}, trial {chosen['trial']}{by_hand}, {margin}. {scores}."


def _format_margin(summary: Stored, metric: str) -> str:
    """Against the best other family, or else the baseline."""
    chosen, key, families = summary["chosen"], judged_key(summary), summary["families"]
    family, subject = chosen["family"], ""
    pairs: list[Stored] = summary.get("comparisons", [])
    if pair := next((pair for pair in pairs if family in (pair["better"], pair["worse"])), None):
        is_ahead = pair["better"] == family
        rival, size = (
            pair["worse" if is_ahead else "better"],
            f"{number(pair['difference'])} ± {number(pair['standard_error'])}",
        )
        subject = "" if families[family]["trial"] == chosen["trial"] else f"and the best {family} trial is "
        is_tied, is_corrected = not pair["difference"], True
    else:
        rival = next((name for name in ranked_families(summary) if name in families and name != family), None)
        corrected = None if rival else get_corrected_score(summary)
        rival_score = (families[rival] if rival else summary["baseline"])[f"{key}_mean"]
        lead = sign(summary["select"]["metric"]) * (
            rival_score - (chosen[f"{key}_mean"] if corrected is None else corrected)
        )
        is_ahead, is_tied, is_corrected = lead > 0, not lead, corrected is not None
        rival, size = rival or "the baseline", number(abs(lead))
    metric = f"corrected {metric}" if is_corrected else metric
    if is_tied:
        return f"{subject}level with {rival} in {metric}"
    return f"{subject}{'ahead of' if is_ahead else 'behind'} {rival} by {size} in {metric}"


def _rivals(summary: Stored) -> str:
    if not summary["finished"]:
        return "The families are compared once the sweep has finished."
    if not summary["chosen"]:
        return "There is nothing to compare."
    family, beaten, level, ahead = summary["chosen"]["family"], list[str](), list[str](), list[str]()
    for pair in summary["comparisons"]:
        if family in (pair["better"], pair["worse"]):
            other = pair["worse"] if pair["better"] == family else pair["better"]
            (level if not pair["detectable"] else ahead if other == pair["better"] else beaten).append(other)
    leads = not any(found["kind"] == "baseline" for found in summary["diagnoses"])
    # The baseline was tested against the best of all, which says little of a family that is behind it.
    is_first = family == ranked_families(summary)[0]
    (beaten if leads else level).extend(["the baseline"] * (is_first or not leads))
    claims = [
        f"{verb} {_listed(names, joint)}"
        for verb, names, joint in [
            ("really beats", beaten, "and"),
            ("is not detectably better than", level, "or"),
            ("is worse than", ahead, "and"),
        ]
        if names
    ]
    is_best = summary["chosen"]["trial"] == summary["families"][family]["trial"]
    alone = "; no other family has a result" * (len(summary["families"]) == 1)
    if leads and not is_first:
        alone = f"; the baseline has {mean_and_spread(summary['baseline'], judged_key(summary))}"
    return f"{'It' if is_best else f'The best {family} trial'} {', but '.join(claims)}{alone}."


def _seal(summary: Stored, seal: Stored) -> str:
    rows = summary["rows"]["test"]
    if not (result := final_scores(summary)):
        if not rows:
            return "No rows were sealed, so there will be no test result."
        if seal["openings"]:
            date = seal["openings"][0]["date"]
            return f"This run has no test result, and its {count(rows, 'test row')} were opened on {date}."
        return f"The seal on the {count(rows, 'test row')} is still closed, so there is no test result yet."
    name = next(iter(result["require"]), summary["select"]["metric"])
    name = next((missed for missed, met in result["met"].items() if not met), name)
    value, interval = ({"loss": result["loss"]} | result["metrics"])[name], result["intervals"][name]
    between = f"95% interval {' to '.join(map(number, interval))}" if interval else "too few rows for an interval"
    where = (
        f"On the {count(rows, 'sealed row')}"
        if "test" in summary
        else "No rows were sealed; estimated for the whole sweep,"
    )
    verdict = "; no bound was set for a GO or NO-GO"
    if result["verdict"]:
        verdict = f", and had to be {bound_text(name, result['require'][name])}: {result['verdict']}"
    return f"{where} its {metric_name(name, summary['task'])} is {number(value)} ({between}){verdict}."
