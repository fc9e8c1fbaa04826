#!/usr/bin/env python3
"""How CPU time and memory grow at ten times the size. It prints the table in docs/performance.md.

    benches/growth.py BINARY [SHAPE...]

It exits 1 where either grows more than 15 times. With KEEP=FOLDER, the larger inputs stay there for a profiler.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Labels = dict[str, str]
# Writes its inputs of a given size to the working directory, and gives the arguments. The render is new.yaml.
Shape = Callable[[int], list[str]]
MOST_GROWTH = 15
PIN = ["--baseline", "old.yaml"]
STRIP = ["--config", "strip.yaml"]


def write(path: str, documents: Iterable[Json]) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"---\n{json.dumps(document)}\n" for document in documents))


def item(version: str, kind: str, name: str, spec: Json, namespace: str = "shop") -> Json:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def app(name: str, labels: Labels, namespace: str = "shop") -> list[Json]:
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}
    return [
        item("apps/v1", "Deployment", name, spec, namespace),
        item("v1", "Service", name, {"selector": labels}, namespace),
    ]


def apps(size: int, age: str) -> list[Json]:
    return [one for n in range(size) for one in app(f"w{n}", {"app": f"{age}{n}"})]


def policy(rules: list[Json]) -> Json:
    return item("networking.k8s.io/v1", "NetworkPolicy", "all", {"podSelector": {}, "ingress": rules})


def peer(value: str, **namespaces: Json) -> Json:
    return {"podSelector": {"matchLabels": {"app": value}}, **namespaces}


def upgrade(objects: Callable[[str], list[Json]], *command: str) -> list[str]:
    for age in ("old", "new"):
        write(f"{age}.yaml", objects(age))
    return [*command, *PIN]


def strip(render: Iterable[Json], resources: list[str]) -> list[str]:
    write("new.yaml", render)
    write("kustomization.yaml", [{"resources": resources}])
    spec = {"strip": {"commonLabels": True}}
    write("strip.yaml", [{"apiVersion": "selector-guard.dev/v1alpha1", "kind": "SelectorGuard", "spec": spec}])
    return STRIP


def workloads(size: int) -> list[str]:
    return upgrade(lambda age: apps(size, age))


def namesakes(size: int) -> list[str]:
    def objects(age: str) -> list[Json]:
        return [one for n in range(size) for one in app("web", {age: "web"}, f"t{n}")]

    return upgrade(objects, "patches", "--for", "kustomize")


def peers(size: int) -> list[str]:
    return upgrade(lambda age: [*apps(size, age), policy([{"from": [peer(f"{age}{n}") for n in range(size)]}])])


def new_peers(size: int) -> list[str]:
    everywhere = policy([{"from": [peer(f"new{n}", namespaceSelector={}) for n in range(size)]}])
    return upgrade(lambda age: apps(size, age) + [everywhere] * (age == "new"))


def rules(size: int) -> list[str]:
    def objects(age: str) -> list[Json]:
        each = [{"from": [peer(f"{age}{n}")], "ports": [{"port": n + 1}]} for n in range(size)]
        return [*apps(size, age), policy(each)]

    return upgrade(objects)


def label_keys(size: int) -> list[str]:
    return upgrade(lambda age: app("web", {"app": "web"} | {f"{age}{n}": "x" for n in range(size)}))


def in_values(size: int) -> list[str]:
    def objects(age: str) -> list[Json]:
        term = {"key": "app", "operator": "In", "values": [f"{age}{n}" for n in range(size)]}
        budget = item("policy/v1", "PodDisruptionBudget", "all", {"selector": {"matchExpressions": [term]}})
        return [*apps(size, age), budget]

    return upgrade(objects)


def exclusions(size: int) -> list[str]:
    def budget(name: str, value: str) -> Json:
        term = {"key": "app", "operator": "NotIn", "values": [value]}
        return item("policy/v1", "PodDisruptionBudget", name, {"selector": {"matchExpressions": [term]}})

    return upgrade(lambda age: apps(size, age) + [budget(f"w{n}", f"{age}{n}") for n in range(size)])


def tenant_overlays(size: int) -> list[str]:
    write("base/web.yaml", app("web", {"app": "web"}))
    write("base/kustomization.yaml", [{"resources": ["web.yaml"]}])
    for n in range(size):
        overlay = {"resources": ["../base"], "namespace": f"t{n}", "commonLabels": {"tenant": f"t{n}"}}
        write(f"t{n}/kustomization.yaml", [overlay])
    render = (one for n in range(size) for one in app("web", {"app": "web", "tenant": f"t{n}"}, f"t{n}"))
    return strip(render, [f"t{n}" for n in range(size)])


def deep_tree(size: int) -> list[str]:
    """A chain of kustomizations, ten workloads in each. Every one writes the same common label."""
    depth, render = size // 40, []
    for level in range(depth):
        names = [f"w{level}-{n}" for n in range(10)]
        write(f"l{level}/apps.yaml", (one for name in names for one in app(name, {"app": name})))
        resources = ["apps.yaml"] + [f"../l{level + 1}"] * (level + 1 < depth)
        write(f"l{level}/kustomization.yaml", [{"resources": resources, "commonLabels": {"team": "a"}}])
        render += [one for name in names for one in app(name, {"app": name, "team": "a"})]
    return strip(render, ["l0"])


SHAPES: dict[str, tuple[Shape, str]] = {
    "workloads": (workloads, "workloads, each with its Service"),
    "namesakes": (namesakes, "`patches` on one name in many namespaces"),
    "peers": (peers, "peers of one rule"),
    "new-peers": (new_peers, "peers of a new policy, for every namespace"),
    "rules": (rules, "rules of one policy"),
    "label-keys": (label_keys, "keys of one selector"),
    "in-values": (in_values, "values of one `In`"),
    "exclusions": (exclusions, "budgets, each for all workloads but one"),
    "tenant-overlays": (tenant_overlays, "tenant overlays, with `strip.commonLabels`"),
    "deep-tree": (deep_tree, "levels of a kustomize tree"),
}


def cost(binary: str, shape: Shape, size: int, folder: Path) -> tuple[float, int]:
    """CPU seconds and peak kilobytes, the best of five."""
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    command = [binary, *shape(size)]
    runs: list[tuple[float, int]] = []
    while len(runs) < 5 and sum(seconds for seconds, _ in runs) < 5:
        with open("new.yaml") as render:
            child = subprocess.Popen(command, stdin=render, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, used = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"{folder.name}: exit {os.waitstatus_to_exitcode(status)}")
        runs.append((used.ru_utime + used.ru_stime, used.ru_maxrss))
    return min(runs)


def main() -> int:
    binary, is_steep = os.path.realpath(sys.argv[1]), False
    print("| ten times the | CPU time | memory | the larger one takes |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[2:] or SHAPES:
            shape, what = SHAPES[name]
            small = cost(binary, shape, 400, Path(scratch, f"{name}-small"))
            large = cost(binary, shape, 4000, Path(os.environ.get("KEEP", scratch), name))
            time, memory = large[0] / small[0], large[1] / small[1]
            print(f"| {what} | {time:.0f} times | {memory:.1f} times | {large[0]:.2f} s |", flush=True)
            is_steep |= max(time, memory) > MOST_GROWTH
    return int(is_steep)


if __name__ == "__main__":
    sys.exit(main())
