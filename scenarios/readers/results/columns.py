"""The columns of a results table, under the names that people and their tools give them."""


def _limits(*words: str) -> list[str]:
    patterns = (
        "ci {}",
        "{} ci",
        "{} 95",
        "ci 95 {}",
        "95 ci {}",
        "{} 95 ci",
        "conf {}",
        "{} limit",
    )
    return [pattern.format(word) for word in words for pattern in ("{}", *patterns)]


COLUMNS = {
    "name": ["study", "study name", "study id", "label", "slab", "studlab", "trial"],
    "kind": ["study kind", "study type", "type"],
    "family": [],
    "pairs_with": ["paired with"],
    "estimate": ["yi", "est", "effect estimate", "point estimate"],
    "log_ratio": ["logRr", "log hr", "log or", "log irr", "ln rr", "ln hr", "ln or"],
    "ratio": ["hr", "rr", "or", "irr", "hazard ratio", "risk ratio", "rate ratio", "odds ratio"],
    "se": ["sei", "standard error", "std error", "std err", "seLogRr", "se log hr", "se log or"],
    "variance": ["vi", "var"],
    "lower": [*_limits("lower", "low", "lb"), "lcl", "lci", "lower bound"],
    "upper": [*_limits("upper", "high", "ub"), "ucl", "uci", "upper bound"],
    "trueLogRr": [],
    "trueEffectSize": [],
    "groundTruth": [],
}

TRUTHS = ("trueLogRr", "trueEffectSize", "groundTruth")

_DATABASES = ("databaseId", "databaseName", "database", "db", "dataSource")
SITES = (*_DATABASES, "site", "centre", "center")

# In OHDSI's layout, rows that differ in any of these were produced by different processes.
SETTINGS = (
    *(*_DATABASES, "sourceName"),
    *("cdmSourceName", "cdmSourceAbbreviation", "targetCohortId", "comparatorCohortId"),
    *("analysisId", "analysisName", "analysisDescription", "analysis", "method"),
    *("periodId", "timeAtRisk"),
    *("targetId", "targetName", "target", "comparatorId", "comparatorName", "comparator"),
    *("comparisonId", "comparisonName", "comparison", "nestingCohortId", "indicationId"),
)
# Controls vary one of these two and hold the other fixed.
OUTCOMES = ("outcomeName", "outcomeId", "outcome", "conditionName")
EXPOSURES = ("drugName", "drug", "exposureName", "exposureId", "exposure")
