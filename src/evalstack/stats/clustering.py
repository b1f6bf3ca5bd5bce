"""Groups of like vectors. It needs NumPy alone, because `show` uses it and must start quickly."""

from collections.abc import Iterator

import numpy as np

from evalstack.stats.intervals import Floats, Indices, compact

MOST_GROUPS = 20
_NO_STRUCTURE = 0.05  # a silhouette so low says that no grouping is better than another
_SAME_WITHIN = 0.4  # the mean cosine distance that is usual among texts that say the same


def ward_merges(squared_distances: Floats) -> list[tuple[int, int]]:
    """Ward's merges, nearest first, each as one member of either group. It follows chains of nearest neighbours."""
    distances, sizes = squared_distances.astype(float), np.ones(len(squared_distances))
    np.fill_diagonal(distances, np.inf)
    merges: list[tuple[float, int, int]] = []
    chain: list[int] = []
    while len(merges) < len(sizes) - 1:
        chain = chain or [int(np.flatnonzero(sizes)[0])]
        last = chain[-1]
        nearest = int(distances[last].argmin())
        if len(chain) < 2 or distances[last, nearest] < distances[last, chain[-2]]:
            chain.append(nearest)
            continue
        gone, kept = chain.pop(), chain.pop()
        apart = distances[gone, kept]
        merges.append((float(apart), gone, kept))
        weighted = (sizes + sizes[gone]) * distances[gone] + (sizes + sizes[kept]) * distances[kept] - sizes * apart
        distances[kept] = distances[:, kept] = weighted / (sizes + sizes[gone] + sizes[kept])
        distances[gone] = distances[:, gone] = np.inf
        sizes[kept], sizes[gone] = sizes[kept] + sizes[gone], 0
    return [(gone, kept) for _, gone, kept in sorted(merges, key=lambda merge: merge[0])]


def silhouette(distances: Floats, groups: Indices) -> float:
    """The mean silhouette of at least two groups, numbered from 0. A group of one counts as 0."""
    members, rows = np.eye(groups.max() + 1)[groups], np.arange(len(groups))
    sums, sizes = distances @ members, members.sum(axis=0)
    own = sums[rows, groups] / np.maximum(sizes[groups] - 1, 1)
    sums[rows, groups] = np.inf
    other = (sums / sizes).min(axis=1)
    return float(np.mean((sizes[groups] > 1) * (other - own) / np.maximum(np.maximum(own, other), 1e-12)))


def groups_of(vectors: Floats) -> Indices:
    """For each vector of unit length, its group: Ward's linkage, cut where the silhouette is best."""
    distances = np.maximum(1 - vectors @ vectors.T, 0)
    np.fill_diagonal(distances, 0)
    cuts = [(silhouette(distances, groups), groups) for groups in _cuts(distances)]
    best = max((fit for fit, _ in cuts), default=0)
    if best < _NO_STRUCTURE and len(vectors) <= MOST_GROUPS:
        is_one = distances.sum() <= _SAME_WITHIN * len(vectors) * (len(vectors) - 1)
        return np.zeros(len(vectors), dtype=np.int64) if is_one else np.arange(len(vectors))
    return next(groups for fit, groups in reversed(cuts) if fit == best)


def _cuts(distances: Floats) -> Iterator[Indices]:
    groups = np.arange(len(distances))
    for done, (first, second) in enumerate(ward_merges(distances)[:-1], 1):
        groups[groups == groups[first]] = groups[second]
        if len(groups) - done <= MOST_GROUPS:
            yield compact(groups.copy())


def likeness(first: Floats, second: Floats) -> float:
    """How alike two groups are, as a share of how alike their own members are: near 1 for two samples of one group."""
    within = [
        (float(group.sum(axis=0) @ group.sum(axis=0)) - float((group**2).sum())) / (len(group) * (len(group) - 1))
        for group in (first, second)
        if len(group) > 1
    ] or [1 - _SAME_WITHIN]
    usual = float(np.prod(np.maximum(within, 0.05)) ** (1 / len(within)))
    return float(first.mean(axis=0) @ second.mean(axis=0)) / usual


def most_typical_first(vectors: Floats) -> Indices:
    """The members of one group, by their nearness to its centre."""
    return np.argsort(-(vectors @ vectors.mean(axis=0)), kind="stable")
