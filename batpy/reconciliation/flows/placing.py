"""Where the processes and flows of a Sankey diagram go, in a unit square."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

_FILLED = 0.62  # of the height, in the fullest column
_ORDERING_PASSES = 6

Edge = tuple[Hashable, Hashable]


@dataclass(frozen=True)
class Placing:
    """Each node's `x`, `top` and `height`; and each edge's width, and the heights of its middle at both ends."""

    x: dict[Hashable, float]
    top: dict[Hashable, float]
    height: dict[Hashable, float]
    widths: list[float]
    starts: list[float]
    ends: list[float]


def place(edges: Sequence[Edge], amounts: Sequence[float]) -> Placing:
    """Columns from left to right along the larger flows, each ordered so that few flows cross."""
    columns = _columns(edges, amounts)
    through: dict[Hashable, list[float]] = {node: [0.0, 0.0] for node in columns}
    for edge, amount in zip(edges, amounts, strict=True):
        for side, node in enumerate(edge):
            through[node][side] += amount
    stacks = [[node for node in columns if columns[node] == column] for column in range(max(columns.values()) + 1)]
    scale = _FILLED / (max(sum(max(through[node]) for node in stack) for stack in stacks) or 1.0)
    height = {node: scale * max(sides) for node, sides in through.items()}
    top = _stacked(stacks, height, edges, amounts)
    x = {node: column / (len(stacks) - 1) for node, column in columns.items()}
    widths, ports = [scale * amount for amount in amounts], []
    for side in (0, 1):
        level, heights = dict(top), [0.0] * len(edges)
        # Flows that run back leave and arrive at the bottom, as they pass below everything.
        for index in sorted(
            range(len(edges)), key=lambda k: (x[edges[k][1]] <= x[edges[k][0]], -top[edges[k][1 - side]])
        ):
            heights[index] = level[edges[index][side]] - widths[index] / 2
            level[edges[index][side]] -= widths[index]
        ports.append(heights)
    return Placing(x, top, height, widths, *ports)


def _columns(edges: Sequence[Edge], amounts: Sequence[float]) -> dict[Hashable, int]:
    """The length of the longest path to each node. Edges count from the sources on, unless they close a loop."""
    nodes = {node: index for index, node in enumerate(dict.fromkeys(node for edge in edges for node in edge))}
    reaches, forward = np.eye(len(nodes), dtype=bool), []
    pairs = np.array([[nodes[node] for node in edge] for edge in edges])
    first = np.setdiff1d(pairs[:, 0], pairs[:, 1]).tolist() or [pairs[np.argmax(amounts), 0]]
    graph = sparse.csr_matrix((np.ones(len(pairs)), tuple(pairs.T)), (len(nodes),) * 2)
    distances = csgraph.dijkstra(graph, indices=first, unweighted=True, min_only=True)
    for source, target in pairs[np.lexsort([np.negative(amounts), distances[pairs[:, 0]]])]:
        if not reaches[target, source]:
            reaches[reaches[:, source]] |= reaches[target]
            forward.append((source, target))
    columns, depth = np.zeros(len(nodes), int), reaches.sum(axis=0)
    for source, target in sorted(forward, key=lambda pair: depth[pair[0]]):
        columns[target] = max(columns[target], columns[source] + 1)
    for source in np.flatnonzero((depth == 1) & (reaches.sum(axis=1) > 1)):  # a source goes next to its first target
        columns[source] = min(columns[target] for start, target in forward if start == source) - 1
    return {node: int(columns[index]) for node, index in nodes.items()}


def _stacked(
    stacks: list[list[Hashable]], height: dict[Hashable, float], edges: Sequence[Edge], amounts: Sequence[float]
) -> dict[Hashable, float]:
    """The top of each node, with each column sorted again and again by the mean height of its neighbours."""
    neighbours, top = defaultdict(list), dict.fromkeys(height, 0.5)
    for (source, target), amount in zip(edges, amounts, strict=True):
        neighbours[source].append((target, amount + 1e-300))
        neighbours[target].append((source, amount + 1e-300))

    def pull(node: Hashable) -> float:
        middles = [top[other] - height[other] / 2 for other, _ in neighbours[node]]
        return -float(np.average(middles, weights=[amount for _, amount in neighbours[node]]))

    for stack in stacks * _ORDERING_PASSES:
        gap = (1 - sum(height[node] for node in stack)) / max(len(stack), 1)
        level = 1 - gap / 2
        for node in sorted(stack, key=pull):
            top[node], level = level, level - height[node] - gap
    return top
