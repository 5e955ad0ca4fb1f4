"""Generated personal names, some of them repeated with typing errors."""

import numpy as np

_ONSETS = [*"bcdfghjklmnprstvwyz", "br", "ch", "cl", "dr", "fr", "gr", "kr", "ph", "sh", "st", "th"]
_VOWELS = [*"aeiouaeioaey", "ai", "ea", "ee", "ie", "ou"]
_CODAS = [*"nrlsmtkdnrls", "ck", "ng", "ll", "rt", "nd", *[""] * 14]


def _words(count, syllables, random):
    lengths = random.choice(syllables, count)
    parts = [random.choice(each, (count, max(syllables))) for each in (_ONSETS, _VOWELS, _CODAS)]
    cells = np.char.add(np.char.add(*parts[:2]), parts[2])
    return np.array(["".join(row[:length]) for row, length in zip(cells, lengths, strict=True)])


def _draw(words, count, random):
    """A few words are common and most are rare, as with real names."""
    weights = 1 / (np.arange(len(words)) + 30)
    return random.choice(words, count, p=weights / weights.sum())


def _mistype(name, random):
    at, letter = random.integers(len(name) - 1), chr(random.integers(97, 123))
    middles = "", letter, letter + name[at]
    kind = random.integers(4)
    if kind == 3:
        return name[:at] + name[at + 1] + name[at] + name[at + 2 :]
    return name[:at] + middles[kind] + name[at + 1 :]


def names_with_typos(count, seed=0):
    """The names and each one's true id. A third are copies of another, with one or two errors."""
    random, people = np.random.default_rng(seed), 2 * count // 3
    given = _draw(_words(5_000, (2, 2, 3), random), people, random)
    family = _draw(_words(100_000, (2, 3), random), people, random)
    names = [f"{one} {other}" for one, other in zip(given, family, strict=True)]
    copied = random.integers(people, size=count - people)
    for person in copied:
        name = _mistype(names[person], random)
        names.append(_mistype(name, random) if random.random() < 0.3 else name)
    order = random.permutation(count)
    return [names[row] for row in order], np.r_[np.arange(people), copied][order]
