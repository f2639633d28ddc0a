"""Random calls of every command: mostly plausible, so that their odd parts get far."""

import csv
import io
import json
import math
import re
from dataclasses import dataclass, field
from pathlib import Path

KINDS = ("experiment", "observational", "calibration")
ASKED = ("q0", "q1", "q2")
RATIO = ("lower", "hr", "upper")
EDGES = (0, 1e-30, 1e30, 1e-15, 1e15, 1, 10**9)
BEYOND = (math.nan, math.inf, -math.inf, 1e308, -1e308, 1e-300, 5e-324, -1, -0.0, 2**63, 0.5, 1e99)
NAMES = (
    "",
    " ",
    "é中😀",
    "a#2",
    "a;b",
    "[bold]x[/]",
    "$x^{$",
    "=1+1",
    "<b>",
    "a\nb",
    "a.b",
    "\x1b[2J",
)
NAMES += ("x" * 499, "y" * 501, "total", "default", "experiment", "1", "%s {0}", "s0", "\\", '"')
CELLS = ("", "NA", "-", "yes", "1,5", "1,000", "5%", "$3", "−1", "1e", "1e999", "<0.1", "1 (0, 2)")
CELLS += ("#DIV/0!", "2024-01-01", "٣", "²", "1_0", "0x10", "TRUE", "\0", "9" * 400)
METHODS = ("experiments", "zero-mean", "illusion", "plug-in", "paired-sure", "nonparametric")
# A word of its own, as Python and numpy print it.
NOT_A_NUMBER = re.compile(r"(?<![a-z])nan(?![a-z])", re.IGNORECASE)


@dataclass
class Call:
    arguments: list = field(default_factory=list)
    files: dict = field(default_factory=dict)

    def check(self, run):
        """Run it in the current folder: it answers in numbers, or refuses in words."""
        for name, content in self.files.items():
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        done = run(*self.arguments)
        assert done.exit_code in (0, 2, 3)
        if done.exit_code:
            assert re.search(r"^(Error|No answer): .{8}", done.stderr, re.MULTILINE | re.DOTALL)
        elif "--json" in self.arguments:
            assert isinstance(done.json, dict)
        else:
            assert done.stdout or done.stderr
        if "nan" not in repr(self):
            assert not NOT_A_NUMBER.search(done.stdout + done.stderr), "NaN in the output"
        return done


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(key)} = {toml(v)}" for key, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else repr(value)


def document(values):
    return "".join(f"{toml(key)} = {toml(value)}\n" for key, value in values.items())


class Maker:
    """One call. It is either extreme but valid, or broken in a few places, or has odd options."""

    def __init__(self, random):
        self.random, self.call = random, Call()
        self.broken = self.chance(0.3)
        self.wild = self.pick(0, 0.05, 0.2, 0.7)
        self.odd = self.pick(0, 0, 0.1, 0.5)
        self.unit, self.money = (self.pick(1, 1, 1, 1e-28, 1e-9, 1e9, 1e26) for _ in range(2))

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, share):
        return self.random.random() < share

    def number(self, typical, zero=True):
        if not self.chance(self.wild):
            return float(f"{typical * self.random.lognormvariate(0, 0.7):.3g}")
        anywhere = float(f"{10 ** self.random.uniform(-15, 15):.3g}")
        return self.pick(anywhere, self.pick(*EDGES[not zero :]))

    def signed(self, typical):
        return self.number(typical) * self.pick(1, -1)

    def count(self, typical):
        if self.chance(self.wild):
            return self.pick(0, 1, 2, 1000, 10**6, 10**9)
        return self.random.randint(1, typical)

    def name(self, plain):
        return self.pick(*NAMES[2:12]) + plain if self.chance(self.odd) else plain

    def some(self, share, /, **values):
        return {key: value for key, value in values.items() if self.chance(share)}

    def add(self, *arguments):
        self.call.arguments += map(str, arguments)

    def options(self, share, /, **values):
        for key, value in self.some(share, **values).items():
            if isinstance(value, float | int) and value is not True and self.chance(self.odd):
                value = self.pick(*EDGES, *BEYOND, 1 - 1e-16, 0.999999, 0.001, -1e30)
            self.add("--" + key.replace("_", "-"), *[value] * (value is not True))

    def junk(self):
        value = self.pick(self.pick(*BEYOND), self.pick(*NAMES), self.pick(*EDGES), True, [], {})
        return self.pick(value, value, value, [value], [[value]], {self.pick(*NAMES): value})

    def damage(self, tree):
        """Change, drop, rename or repeat one part of nested tables and lists."""
        key = self.pick(*(tree if isinstance(tree, dict) else range(len(tree))))
        if isinstance(tree[key], dict | list) and tree[key] and self.chance(0.85):
            self.damage(tree[key])
        elif self.chance(0.6):
            tree[key] = self.junk()
        elif self.chance(0.5):
            del tree[key]
        elif isinstance(tree, list):
            tree.append(tree[key])
        else:
            tree[self.pick(key + "s", *NAMES)] = tree.pop(key)

    def file(self, name, text):
        content = text.encode()
        if self.broken and self.chance(0.15):
            cut = self.random.randrange(len(content) + 1)
            noise = self.pick(
                b'"', b"\xff\xfe", b"\x1f\x8b", b"PK\x03\x04", b"\r", b"\0", b"[" * 999
            )
            content = self.pick(
                content[:cut], content[:cut] + noise + content[cut:], noise + content
            )
        self.call.files[name] = content
        return name

    def table(self, name, records):
        header = list(dict.fromkeys(key for record in records for key in record))
        rows = [header, *([record.get(key, "") for key in header] for record in records)]
        for _ in range(self.broken * self.pick(0, 1, 1, 3)):
            row, at = self.pick(*rows), self.random.randrange(len(header) + 1)
            cell = self.pick(self.pick(*CELLS), self.pick(*BEYOND), self.pick(*NAMES, *header))
            if self.chance(0.25):
                for row in rows[1:]:
                    row[at : at + 1] = [cell]
            else:
                row[at : at + self.pick(0, 1, 1, 1, 1, 9)] = [cell]
        text = io.StringIO()
        csv.writer(text, delimiter=self.pick(*",,,;\t")).writerows(rows)
        return self.file(name, text.getvalue())

    def results(self, families, most=14):
        rows, ratios = [], self.unit == 1 and self.chance(0.15)
        labelled = self.chance(0.3)
        for i in range(self.pick(1, 2, 3, 6, most, 2 * most)):
            row = {"name": self.name(f"r{i}"), "kind": self.pick(*KINDS, KINDS[2], KINDS[2])}
            if families and row["kind"] != KINDS[0]:
                row["family"] = self.pick(*families)
            last = rows[-1] if rows else {}
            if last.get("kind") == KINDS[1] and self.chance(0.3):
                row = last | {"name": row["name"], "kind": KINDS[2], "pairs_with": last["name"]}
            if ratios:
                row |= zip(RATIO, sorted(self.number(1, False) for _ in RATIO), strict=True)
            elif not (last and self.chance(0.1)):
                row |= {"estimate": self.signed(self.unit), "se": self.number(self.unit, False)}
            else:
                row |= {"estimate": last["estimate"], "se": last["se"]}
            if labelled:
                asked = (
                    self.pick("c0", "c1", "c2") if row["kind"] == KINDS[2] else self.pick(*ASKED)
                )
                row |= {"question": asked} | self.some(0.3, dof=self.number(5, False))
            rows.append(row | {"site": self.pick("north", "south")})
        return self.table("results.csv", rows)

    def study(self, i, families, earlier):
        unit, money = self.unit, self.money
        study = {"name": self.name(f"s{i}"), "kind": KINDS[i % 3], "cost": self.number(10 * money)}
        if i % 3:
            study["family"] = self.pick(*families)
        partner = earlier[-1] if earlier else {}
        if i % 3 == 2 and not {"max_count", "unit_cost"} & set(partner) and self.chance(0.5):
            study |= {"pairs_with": partner["name"], "family": partner["family"]}
        if "pairs_with" not in study and self.chance(0.2):
            study |= {"unit_sd": self.number(5 * unit, False), "unit_cost": self.number(money)}
            study |= self.some(0.3, min_units=self.count(5), max_units=self.count(500))
        elif "pairs_with" not in study and self.chance(0.15):
            study |= self.design()
        else:
            study["se"] = self.number(unit, False)
            if "pairs_with" not in study:
                study |= self.some(0.6, max_count=self.pick(self.count(30), math.inf))
        study |= self.some(0.08, min_count=1, months=self.number(5))
        if earlier:
            others = [entry["name"] for entry in earlier]
            study |= self.some(0.1, requires=self.pick(*others), excludes=self.pick(*others))
        return study

    def share(self):
        return self.pick(0, 1, 1e-300, 1e-9, 1 - 1e-9) if self.chance(self.wild) else 0.4

    def design(self):
        design = self.pick(
            {"measure": "mean", "sd": self.number(5 * self.unit, False)},
            {"measure": "risk", "baseline": self.share()},
            {"measure": "rate", "baseline": self.number(1), "follow_up": self.number(2)},
        )
        design |= self.pick({"units": 40 * self.count(9)}, {"unit_cost": self.number(self.money)})
        if self.chance(0.4):
            design |= {"icc": self.share(), "cluster_size": self.pick(3, [2, 6])}
        keys = ("treated_share", "r2", "attrition", "take_up")
        return design | self.some(0.2, **{key: self.share() for key in keys})

    def questions(self, studies):
        questions, staked = {}, self.chance(0.6)
        for name in ASKED[: self.pick(1, 2, 3)]:
            questions[name] = self.some(
                0.4, threshold=self.signed(self.unit), weight=self.number(1)
            )
            if staked or self.chance(0.3):
                questions[name]["belief"] = sorted([self.signed(self.unit), 3 * self.unit])
            if staked:
                questions[name]["stake"] = self.number(min(300 * self.money / self.unit, 1e28))
        for study in studies:
            if study["kind"] != KINDS[2]:
                study["question"] = self.pick(*questions)
        return questions

    def scenario(self):
        unit, families = self.unit, {}
        for i in range(self.pick(1, 1, 2, 3)):
            families[self.name(f"f{i}")] = {"bias_sd": self.number(unit)} | self.some(
                0.25,
                bias_sd_known=True,
                mismatch_sd=self.number(unit / 3),
                bias_mean_se=self.number(unit),
            )
            if self.chance(0.1):
                families[[*families][-1]] = {"bias_sd": [unit / 10, self.number(2 * unit)]}
        studies = []
        for i in range(self.pick(1, 3, 3, 5, 9)):
            studies.append(self.study(i, families, studies))
        values = {"budget": self.number(100 * self.money), "family": families, "study": studies}
        values |= self.some(
            0.15,
            name=self.name("plan"),
            currency=self.name("$")[:40],
            scale="ratio",
            experiment_sd=self.number(unit),
            deadline_months=self.number(9),
            weight=self.number(1),
            limits={self.pick(*KINDS): {self.pick("min", "max"): self.count(4)}},
        )
        values |= self.some(0.4, bias_correlation=self.pick(0, 0, 1, self.share()))
        if self.chance(0.35):
            values["question"] = self.questions(studies)
        if self.chance(0.25):
            values["setup"] = [{"name": "permit", "cost": self.number(20 * self.money)}]
            self.pick(*studies)["requires"] = "permit"
        if self.chance(0.15):
            values["results"] = self.results(list(families), 4)
        if self.chance(0.2):
            values["studies"] = self.table("candidates.csv", values.pop("study"))
        elif self.chance(0.3):
            values["limits"] = {"staff": self.pick(self.number(9), {"min": self.number(1)})}
            for study in studies[:: self.pick(1, 2)]:
                study["uses"] = {"staff": self.number(1)}
        self.names, self.families = [study["name"] for study in studies], list(families)
        if self.chance(0.3):
            change = {"cost_factor": {KINDS[0]: self.number(1)}}
            change = self.pick(change, {"set": {self.key(): self.number(1)}})
            values["variant"] = [{"name": self.name("what if")} | change]
        for _ in range(self.broken * self.pick(0, 1, 1, 3)):
            self.damage(values)
        return self.file("scenario.toml", document(values))

    def key(self):
        study, family = self.pick(*self.names), self.pick(*self.families)
        return self.pick(
            self.pick("budget", "experiment_sd", "deadline_months", "limits.experiment"),
            f"study.{study}.{self.pick('se', 'cost', 'max_count', 'min_count')}",
            f"family.{family}.{self.pick('bias_sd', 'mismatch_sd', 'bias_mean_se')}",
            f"cost_factor.{self.pick(study, family, *KINDS)}",
        )

    def planning(self, command):
        self.add(command, self.scenario(), "--time-limit", self.pick(0, 0.3, 0.3, 0.3))
        self.options(0.2, objective="variance", gap=0.01)
        if command != "frontier":
            self.options(0.15, budget=self.number(100 * self.money))
        if command in ("plan", "simulate"):
            own = [{"name": name, "count": self.count(2)} for name in self.names[:3]]
            self.options(0.12, solver="plug-in", against=self.table("own.csv", own))
            self.options(0.12, stages=2)

    def init(self):
        self.add("init", self.pick("new.toml", "new.xlsx", "no/new.toml", ".", *NAMES))
        self.options(0.7, example=self.pick("paper", "drug-safety", *NAMES[:2]))

    def plan(self):
        self.planning("plan")
        self.options(0.3, why=self.pick(*self.names))
        power = {"power": 0.8} | self.pick({"effect": self.signed(self.unit)}, {"ratio": 1.3})
        self.options(1, **self.pick({}, {}, {}, {}, {"target_se": self.number(self.unit)}, power))
        self.options(0.15, output=self.pick("out.csv", "out.xlsx", "out.json", "out.md"))

    def compare(self):
        self.planning("compare")
        values = f"{self.number(1)}{self.pick(',', ':')}{self.number(3)}"
        self.options(0.6, vary=f"{self.key()}={values}{':3' * (':' in values)}")
        self.options(0.7, no_sensitivity=True)
        self.options(0.1, output="out.csv")

    def frontier(self):
        self.planning("frontier")
        self.options(0.3, **{"from": self.number(self.money), "to": self.number(300 * self.money)})
        self.options(1, steps=3)
        self.options(0.1, output="out.csv")

    def simulate(self):
        self.planning("simulate")
        self.add("--reps", self.pick(100, 100, 100, 100, 100, 100, 1, 2, 0, 10**9))
        spreads = (
            "true_bias_sd",
            "true_mismatch_sd",
            "true_experiment_sd",
            "missed_bias",
            "effect",
        )
        self.options(0.2, **{key: self.number(self.unit) for key in spreads})
        self.options(0.1, seed=3, ratio=1.3, bias_shape=self.pick("skewed", "heavy-tailed"))
        self.options(0.1, true_bias_correlation=self.share(), bias_table=True)

    def estimate(self):
        self.families = [self.name(f"f{i}") for i in range(self.pick(0, 0, 1, 3))]
        if self.chance(0.1):
            self.add("--scenario", self.scenario())
        self.call.arguments[:0] = ["estimate", self.results(self.families)]
        self.options(0.6, method=self.pick(*METHODS, "oracle", "all", "all"))
        if "plug-in" in self.call.arguments:
            self.options(0.8, fit=self.pick("ml", "reml", "moments", "pm", "dl"))
        if "oracle" in self.call.arguments:
            self.options(1, bias_sd=self.number(self.unit), bias_mean=self.signed(self.unit))
        spreads = ("bias_sd", "bias_mean", "mismatch_sd", "experiment_sd")
        self.options(0.08, **{key: self.number(self.unit) for key in spreads})
        self.options(0.15, by="site", each=True, level=0.9, output="out.csv")
        self.options(0.15, pool="site", bias_correlation=self.share(), threshold=self.number(1))

    def bias(self):
        self.add("bias", self.results([self.name(f"f{i}") for i in range(self.pick(0, 0, 2))]))
        self.options(0.8, fit=self.pick("ml", "moments", "pm", "dl", "sure"))
        self.options(0.2, by="site", pool="site", level=0.9, output="out.csv")

    def effect(self):
        rows, binary, scale = [], self.chance(0.2), self.pick(*[self.unit] * 8, 1e-200, 1e200)
        for i in range(self.pick(2, 4, 7, 30, 30, 60)):
            row = {"y": self.pick(0, 1) if binary else self.signed(scale), "arm": i % 2}
            row |= {"x": self.signed(self.money), "z": self.signed(scale), "same": 1, "copy": i % 2}
            rows.append(row | {"site": "nsw"[i % 3], "school": i % 10, "twin": row["y"]})
        self.add("effect", self.table("units.csv", rows), "--outcome", "y", "--treatment", "arm")
        method = self.pick("means", "ols", "lin", "ipw", "aipw", "matching")
        self.add("--method", method)
        columns = ("x", "x", "x,site", "x,same", "x,copy", "twin", "school", "site")
        self.options(method != "means", covariates=self.pick(*columns))
        self.options(0.5 * (method == "matching"), matches=3)
        self.options(0.5 * (method == "ipw"), unnormalised=True)
        self.options(0.15, estimand="att", cluster="school", by="site", bootstrap=50, level=0.9)
        self.options(0.3, controls=self.pick("z", "z", "same", "z,twin"))
        self.options(0.5 * ("--controls" in self.call.arguments), standardise=True)
        if self.chance(0.15):
            self.options(1, output="out.csv", kind="observational")

    def responses(self, model):
        if model in ("strata", "poisson"):
            rows = []
            for _ in range(self.pick(1, 3, 12)):
                counts = sorted(self.count(6) - self.chance(0.3) for _ in range(3))
                rows.append(
                    dict(zip(("yes", "responded", "sampled"), map(abs, counts), strict=True))
                )
        else:
            answers = [self.name(word) for word in ("yes", "no", "maybe")[: self.pick(1, 2, 2, 3)]]
            tries = self.pick([1], [1, 2, 3], [1, 2, 3], [1, 100])
            rows = [{"attempts": n, "answer": word} for n in tries for word in answers]
            rows = [row | {"count": self.count(90)} for row in [*rows, {"attempts": tries[-1]}]]
        if self.chance(0.3):
            rows = [row | {"weight": self.number(self.unit)} for row in rows]
        self.options(0.15, min_response=0.1, level=0.9)
        if self.chance(0.15):
            self.options(1, truncated=True, min_response=0.05)
        self.options(0.2 * (model == "attempts"), max_attempts=4)
        return self.table("responses.csv", rows)

    def nonresponse(self):
        model = self.pick("strata", "poisson", "attempts", "bernoulli")
        self.add("nonresponse", "--model", model)
        self.add(self.responses(model))
        self.options(0.15, method="em")

    def survey(self):
        model, money = self.pick("attempts", "strata"), self.money
        self.add("survey", "--model", model)
        self.options(1, budget=self.number(500 * money), up_to=self.pick(1, 2, 3))
        self.options(1, first_cost=self.number(money), further_cost=self.number(money))
        if self.chance(0.3):
            self.add("--pilot", self.responses(model))
        elif self.chance(0.5):
            self.options(1, response=self.share(), share=self.share())
            self.options(0.2, min_response=0.1, level=0.9)
        else:
            for _ in range(self.pick(1, 2)):
                self.add("--group", self.number(1), self.share(), self.share())


def random_call(command, random):
    maker = Maker(random)
    getattr(maker, command)()
    if command != "init":
        maker.options(0.4, json=True, details=True)
        maker.options(0.02, plot="out.png", report=maker.pick("out.html", "report.md"))
    return maker.call
