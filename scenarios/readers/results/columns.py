"""The columns of a results table, under the names that people and their tools give them.

A pattern is matched to a header's `word_key`, and only where no plain spelling is present.
"""

import re

from scenarios.tables.headers import Fields

_CONFIDENCE = r"ci|ic|ki|cl|cri|hdi|hpd|conf(?:idence)?(?:int(?:erval)?)?"
_WITH_INTERVAL = rf"(?:(?:\d{{2,3}})?(?:{_CONFIDENCE})(?:\d{{2,3}})?|se)?"
_RATIOS = r"hr|rr|or|irr|(?:hazard|risk|rate|odds)?ratio|relativerisk"
_DIFFERENCES = r"s?md|rd|(?:std)?(?:mean|risk)difference"
_TREATED = "treated|treatment|experimental|intervention|exposed|test"
_CONTROL = "control|untreated|unexposed|placebo|holdout"


def _limit(words: str, *others: str) -> list[re.Pattern[str]]:
    """Return the patterns of a limit's header, such as "Lower 95% CI", "ci90Lb" or "conf.low"."""
    around = rf"(?:{_CONFIDENCE}|limit|bound|asymp|\d{{2,3}}|hr|rr|or|irr|te){{0,4}}"
    return [re.compile("|".join([f"{around}(?:{words}){around}", *others]))]


def _of_arm(arm: str, quantity: str, *others: str) -> list[str | re.Pattern[str]]:
    return [*others, re.compile(f"(?:{arm})(?:{quantity})|(?:{quantity})(?:{arm})")]


_EVENTS, _SIZE = "events?|conversions|cases|successes|deaths", "n|total|size|users|patients"
_NONEVENTS = "none?events|failures"
# The same in a table with a row for each arm.
ARM_COUNTS = {
    "events": f"{_EVENTS}|responders|r|xi",
    "n": f"{_SIZE}|visitors|participants|samplesize|ni",
    "mean": "mean|mi",
    "sd": "sd|stddev|standarddeviation|sdi",
}

# The spellings after ours are those of the R packages meta and metafor, and of RevMan 5.
COUNT_FIELDS: Fields = {
    "treated_events": _of_arm(_TREATED, _EVENTS, "event.e", "ai", "Events 1"),
    "control_events": _of_arm(_CONTROL, _EVENTS, "event.c", "ci", "Events 2"),
    "treated_nonevents": _of_arm(_TREATED, _NONEVENTS, "bi"),
    "control_nonevents": _of_arm(_CONTROL, _NONEVENTS, "di"),
    "treated_n": _of_arm(_TREATED, _SIZE, "n.e", "n1i", "Total 1"),
    "control_n": _of_arm(_CONTROL, _SIZE, "n.c", "n2i", "Total 2"),
    "treated_mean": _of_arm(_TREATED, "mean", "mean.e", "m1i", "Mean 1"),
    "control_mean": _of_arm(_CONTROL, "mean", "mean.c", "m2i", "Mean 2"),
    "treated_sd": _of_arm(_TREATED, "sd", "sd.e", "sd1i", "SD 1"),
    "control_sd": _of_arm(_CONTROL, "sd", "sd.c", "sd2i", "SD 2"),
}

STUDY_IDS = (
    *("study id", "id study", "study", "study name", "studlab", "slab", "paper"),
    *("paper id", "trial id", "experiment id", "test id", "study no", "study number"),
)
COLUMNS: Fields = {
    "name": [
        *("study", "study name", "study id", "label", "slab", "studlab", "trial"),
        *("_meta_studylabel", "study label", "id study", "paper", "reference", "citation"),
        *("trial name", "experiment name", "test name"),
    ],
    "kind": ["study kind", "study type", "type"],
    "family": [],
    "question": ["outcome"],
    "pairs_with": ["paired with"],
    "measure": ["effect measure", "sm", "effect type", "effect size type", "metric"],
    "estimate": [
        *("yi", "est", "effect estimate", "point estimate", "_meta_es"),
        re.compile(
            rf"(?:te|es|effectsize|coef|coefficient|(?:effect)?estimate|{_DIFFERENCES})"
            + rf"{_WITH_INTERVAL}|effect\d{{2,3}}(?:{_CONFIDENCE})"
        ),
    ],
    "log_ratio": [
        *("logRr", "log hr", "log or", "log irr", "ln rr", "ln hr", "ln or"),
        re.compile(f"(?:log|ln)(?:{_RATIOS}){_WITH_INTERVAL}"),
    ],
    "ratio": [
        *("hr", "rr", "or", "irr", "hazard ratio", "risk ratio", "rate ratio", "odds ratio"),
        re.compile(f"(?:a|adj|adjusted)?(?:{_RATIOS}){_WITH_INTERVAL}|exp(?:coef|b)"),
    ],
    "se": [
        *("sei", "standard error", "std error", "std err", "seLogRr", "se log hr", "se log or"),
        "_meta_se",
        re.compile(f"se(?:te|es|coef|loges|(?:log|ln)(?:{_RATIOS}))|tese"),
    ],
    "variance": ["vi", "var"],
    "lower": [
        *("ci.lb", "ci95Lb", "lower 95", "lower 95 ci", "_meta_cil"),
        *_limit("lower|low|lo|lb|lcl|lci|ll|lwr", "cistart", r"l\d\d(?:ci)?", "[qx]?25"),
    ],
    "upper": [
        *("ci.ub", "ci95Ub", "upper 95", "upper 95 ci", "_meta_ciu"),
        *_limit("upper|high|hi|ub|ucl|uci|ul|upr", "ciend", r"u\d\d(?:ci)?", "[qx]?975"),
    ],
    "interval": [re.compile(rf"(?:\d{{2,3}})?(?:{_CONFIDENCE})(?:\d{{2,3}})?")],
    "level": [
        *("conf.level", "confidence level", "ci level", "level.ci"),
        *("Study CI", "Study Confidence Interval"),
    ],
    "dof": ["df", "degrees of freedom", "df_error"],
    "trueLogRr": [],
    "trueEffectSize": [],
    "groundTruth": [],
    "unblind": [],
    **COUNT_FIELDS,
    "arm": [],
    **{f"arm_{part}": [] for part in ARM_COUNTS},
}

ESTIMATES = ("estimate", "log_ratio", "ratio")
LIMITS = ("lower", "upper")
TRUTHS = ("trueLogRr", "trueEffectSize", "groundTruth")
# What a saved plan holds beside its results. Nobody needs telling that these were not read.
SAVED_PLAN = ("planned_se", "count", "units", "clusters", "cluster_size", "cost")

# The rest are OHDSI's headers. Rows that differ in a database, an analysis or an exposure were
# produced by different processes.
DATABASES = (
    *("databaseId", "databaseName", "database", "db", "dataSource"),
    *("cdmSourceAbbreviation", "cdmSourceName", "sourceName"),
)
SITES = (*DATABASES, "site", "centre", "center")
ANALYSES = (
    *("analysisId", "analysisName", "analysisDescription", "analysis", "method"),
    *("evidenceSynthesisAnalysisId", "covariateId", "interactionCovariateId"),
    *("periodId", "timeAtRisk", "timeAtRiskId"),
)
COMPARISONS = (
    *("targetId", "targetCohortId", "targetName", "target"),
    *("comparatorId", "comparatorCohortId", "comparatorName", "comparator"),
    *("targetComparatorId", "comparisonId", "comparisonName", "comparison", "eraId", "eraName"),
    *("nestingCohortId", "nestingId", "nestingName", "indicationId"),
)
# Controls vary one of these two and hold the other fixed.
OUTCOMES = ("outcomeName", "outcomeId", "outcome", "conditionName", "exposuresOutcomeSetId")
EXPOSURES = ("drugName", "drug", "exposureName", "exposureId", "exposure")
