"""Seeded damage: to a file's bytes, and to the values that it holds."""

import copy
import pickle
import pickletools

NUMBERS = [0, 1, -1, 2, 3, 7, 255, 10**5, 2**31, 2**63 - 1, 10**30, 0.5, -2.5, 1e-300, 1e300]
NUMBERS += [float("nan"), float("inf")]
TEXTS = ["", " ", "x", "1", "a.b", "../x.png", "é\u202e", "\0", "a\nb", '"', "~x", "x" * 300, "²"]
OTHERS = [None, True, False, [], [[]], [0], [1, 2], ["a", "b"], [None], {}, {"a": 1}, {"": {}}]
ODD = NUMBERS + TEXTS + OTHERS


def mutate_bytes(data, random):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 1, 2, 8])):
        # Headers and indexes lie at the ends.
        near = min(int(random.expovariate(1 / 300)), len(data))
        at = random.choice([near, len(data) - near, *random.choices(range(len(data) + 1), k=2)])
        span = random.choice([1, 1, 1, 2, 4, 8, 64])
        match random.randrange(8):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + span]
            case 2:
                data[at:at] = data[at : at + span]
            case 3:
                data[at : at + span] = random.choice([b"\0", b"\xff", b"\x7f", b"9"]) * span
            case 4:
                data[at : at + span] = random.randbytes(span)
            case _:
                data[at : at + 1] = [byte ^ 1 << random.randrange(8) for byte in data[at : at + 1]]
    return bytes(data)


def mutate_values(tree, random, odd=ODD):
    """Replace, drop, repeat or rename one item, at any depth of nested dicts and lists."""
    tree = copy.deepcopy(tree)
    places = list(_places(tree))
    # By depth first, or the many leaves would hide the few tables.
    depth = random.choice(sorted({depth for depth, _, _ in places}))
    _, holder, key = random.choice([place for place in places if place[0] == depth])
    _, other, other_key = random.choice(places)
    match random.randrange(8):
        case 0:
            del holder[key]
        case 1:
            holder[key] = copy.deepcopy(other[other_key])
        case 2 if isinstance(holder, list):
            holder.insert(key, holder[key])
        case 2:
            holder[random.choice([*TEXTS, str(other_key), f"{key}x"])] = holder.pop(key)
        case 3 | 4 if isinstance(holder[key], str | int | float):
            holder[key] = random.choice(TEXTS if isinstance(holder[key], str) else NUMBERS)
        case _:
            holder[key] = copy.deepcopy(random.choice(odd))
    return tree


def _places(tree, depth=0):
    keys = tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
    for key in keys:
        yield depth, tree, key
        yield from _places(tree[key], depth + 1)


def mutate_pickle(data, random):
    """Put another value in a value's place, or drop, repeat or exchange an instruction."""
    found = list(pickletools.genops(data))
    ends = [start for _, _, start in found[1:]] + [len(data)]
    parts = [data[start:end] for (_, _, start), end in zip(found, ends, strict=True)]
    values = [at for at, (op, _, _) in enumerate(found) if op.stack_after and not op.stack_before]
    values = [at for at in values if found[at][0].name != "MARK"]
    at = random.randrange(len(parts))
    match random.randrange(10):
        case 0:
            parts[at] = random.choice([b"", parts[at] * 2, random.choice(parts)])
        case 1 | 2 | 3:
            parts[random.choice(values)] = parts[random.choice(values)]
        case _:
            odd = pickletools.optimize(pickle.dumps(random.choice(ODD), 2))
            parts[random.choice(values)] = odd[2:-1]
    return b"".join(parts)
