"""What a word is. The rules are data, so a stored model keeps those that it was trained with."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

CASE_MAPPINGS: dict[str, Callable[[str], str]] = {"casefold": str.casefold, "lower": str.lower}
NORMAL_FORMS = ("NFC", "NFKC")
LETTERS_AND_DIGITS = r"[a-z0-9_\p{L}\p{N}]"


@dataclass(frozen=True)
class WordRules:
    """How text is folded and cut into words. Sets of characters are given as Unicode properties.

    Attributes
    ----------
    invisible : characters that are dropped, such as soft hyphens and joiners.
    symbols : characters that are set apart first, since normalising would make letters of them: ™ is TM.
    normal_form, case : the Unicode normal form, and a key of `CASE_MAPPINGS`.
    merged : pairs of a spelling and its replacement. Turkish has a dotted and a dotless i in both cases,
        which only a merger can fold without knowing the language.
    marks : characters that belong to the letter before them, such as vowel signs.
    shortest : the fewest characters in a word.
    unspaced : characters of the scripts that put no spaces between words. Each is a word of its own.
    """

    invisible: tuple[str, ...] = ("Word_Break=Format", "Join_Control", "Variation_Selector")
    symbols: tuple[str, ...] = ("Other_Symbol",)
    normal_form: str = "NFKC"
    case: str = "casefold"
    merged: tuple[tuple[str, str], ...] = (("i\N{COMBINING DOT ABOVE}", "i"), ("\N{LATIN SMALL LETTER DOTLESS I}", "i"))
    marks: tuple[str, ...] = ("Mark",)
    shortest: int = 1
    unspaced: tuple[str, ...] = ("Ideographic", "scx=Hiragana", "scx=Katakana", "Line_Break=Complex_Context")

    def __post_init__(self) -> None:
        """The rules may come from a model file, which should be refused when it is opened."""
        if self.normal_form not in NORMAL_FORMS or self.case not in CASE_MAPPINGS or self.shortest not in (1, 2):
            raise ValueError(f"{self} are not rules for words that this release knows.")
        for properties in (self.invisible, self.symbols, self.marks, self.unspaced):
            _compiled(_any_of(properties))  # raises for a property that Unicode lacks

    def fold(self, pieces: pa.Array) -> pa.Array:
        """The pieces, which hold no line break, in the one spelling that terms have."""
        is_foreign = pc.invert(pc.string_is_ascii(pieces))
        folded = pc.ascii_lower(pieces)
        if not pc.any(is_foreign).as_py():
            return folded
        # One call for all pieces takes a fraction of the time of one call each.
        text = self._fold_text(_as_lines(pieces.filter(is_foreign)))
        lines = pc.split_pattern(pa.array([text], folded.type), "\n").flatten()
        return pc.replace_with_mask(folded, is_foreign, lines[:-1])

    def find_words(self, pieces: pa.Array) -> pa.ListArray:
        """The words of each folded piece."""
        # Most pieces are a word as they stand, and need no search.
        is_word = pc.and_(pc.ascii_is_alnum(pieces), pc.greater_equal(pc.binary_length(pieces), self.shortest))
        themselves = pa.ListArray.from_arrays(np.arange(len(pieces) + 1, dtype=np.int32), pieces)
        found = _find_all(self._word_pattern(), pieces, where=pc.invert(is_word))
        return pc.if_else(is_word, themselves, found)

    def find_unspaced_pairs(self, pieces: pa.Array, n_words: np.ndarray) -> pa.ListArray:
        """Each two neighbouring characters of an unspaced script, in folded pieces that have `n_words` words."""
        may_have_pairs = pc.and_not(pa.array(n_words > 1), pc.string_is_ascii(pieces))
        return _find_all(self._unspaced_pair_pattern(), pieces, where=may_have_pairs, overlapped=True)

    def have_several_words(self, texts: Iterable[str]) -> list[bool]:
        """Whether each text has a space, or two neighbouring characters of an unspaced script."""
        gap_or_pair = _compiled(rf"\s|{self._unspaced_pair_pattern()}")
        return [gap_or_pair.search(text) is not None for text in texts]

    def _fold_text(self, text: str) -> str:
        text = _compiled(_any_of(self.invisible)).sub("", text)
        text = _compiled(_any_of(self.symbols)).sub(r" \g<0> ", text)
        text = unicodedata.normalize(self.normal_form, text)  # type: ignore[arg-type]
        text = CASE_MAPPINGS[self.case](text)
        for spelling, replacement in self.merged:
            text = text.replace(spelling, replacement)
        return text

    def _word_pattern(self) -> str:
        """A regular expression for a word of folded text."""
        letter = f"[{LETTERS_AND_DIGITS}--{_any_of(self.unspaced)}]"
        letter_or_mark = f"[{letter}{_any_of(self.marks)}]"
        spaced_word = f"{letter}{letter_or_mark}{{{self.shortest - 1},}}"
        return f"{spaced_word}|{self._unspaced_pattern()}"

    def _unspaced_pattern(self) -> str:
        """A regular expression for one character of an unspaced script, with its marks."""
        return f"[{LETTERS_AND_DIGITS}&&{_any_of(self.unspaced)}]{_any_of(self.marks)}*"

    def _unspaced_pair_pattern(self) -> str:
        return self._unspaced_pattern() + self._unspaced_pattern()


def _find_all(pattern: str, pieces: pa.Array, where: pa.Array, overlapped: bool = False) -> pa.ListArray:
    """For each piece, the list of the pattern's matches, which is empty unless `where` is true."""
    # All pieces are searched in one call, with the line break after each as a match that ends its list.
    found = _compiled(rf"{pattern}|\n").findall(_as_lines(pieces.filter(where)), overlapped=overlapped)
    matches = pa.array(found, pieces.type)
    is_end = pc.equal(matches, "\n")
    ends = pc.indices_nonzero(is_end).to_numpy().astype(np.int32)
    n_matches = np.zeros(len(pieces), np.int32)
    n_matches[where.to_numpy(zero_copy_only=False)] = np.diff(ends, prepend=-1) - 1
    offsets = np.r_[0, np.cumsum(n_matches)].astype(np.int32)
    return pa.ListArray.from_arrays(offsets, matches.filter(pc.invert(is_end)))


def _as_lines(pieces: pa.Array) -> str:
    """One string in which a line break follows each piece."""
    with_end = pa.concat_arrays([pieces, pa.array([""], pieces.type)])
    one_list = pa.ListArray.from_arrays([0, len(with_end)], with_end)
    return pc.binary_join(one_list, pa.scalar("\n", pieces.type))[0].as_py()


def _any_of(properties: tuple[str, ...]) -> str:
    """A character set. Names are checked, so that a model file cannot pass off a pattern as a property."""
    if not all(name.replace("=", "_").isidentifier() for name in properties):
        raise ValueError(f"{properties} are not the names of Unicode properties.")
    members = "".join(rf"\p{{{name}}}" for name in properties)
    no_character = r"[^\p{Any}]"
    return f"[{members}]" if members else no_character


@cache
def _compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.VERSION1)
