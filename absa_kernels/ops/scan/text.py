"""A step as JSON, which is how the `scan` op takes it.

Exported programs hold this text, so the primitives and their details must keep their meanings.
"""

import functools
import json

import torch

from absa_kernels.ops.scan import graph
from absa_kernels.ops.scan.graph import Level, Node, Ranking, Step


def dumps(step: Step) -> str:
    """Nodes are numbered in the order given, states, computed."""
    nodes = step.nodes()
    numbers = {node: i for i, node in enumerate([*step.sources, *nodes])}
    return json.dumps(
        {
            "given": [[node.level.name, node.width, node.truth] for node in step.given],
            "states": [node.width for node in step.states],
            "nodes": [[n.op, n.width, [numbers[x] for x in n.args], n.detail] for n in nodes],
            "outputs": [numbers[node] for node in step.outputs],
            "updates": [numbers[node] for node in step.updates],
        },
        separators=(",", ":"),
    )


@functools.lru_cache(256)
def loads(text: str) -> Step:
    read = json.loads(text)
    given = [
        graph.leaf("given", i, width, Level[level], torch.bool if truth else torch.float32)
        for i, (level, width, truth) in enumerate(read["given"])
    ]
    states = [graph.leaf("state", i, width, Level.STEP) for i, width in enumerate(read["states"])]
    nodes = [*given, *states]
    for op, width, args, detail in read["nodes"]:
        if isinstance(detail, list):
            detail = Ranking(*detail) if op == "ranks" else tuple(detail)
        nodes.append(Node(op, width, [nodes[i] for i in args], detail))
    outputs, updates = (tuple(nodes[i] for i in read[key]) for key in ("outputs", "updates"))
    return Step(tuple(given), tuple(states), outputs, updates)
