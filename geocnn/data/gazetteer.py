"""The phrases by which people may mean each landmark, and how likely each is to mean it. It needs no post."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from anyascii import anyascii

from geocnn.kernels.hashing import strings_of
from geocnn.kernels.ragged import Ragged
from geocnn.kernels.sparse import Sparse
from geocnn.text.normalize import plain_words
from geocnn.text.phrases import CAPITALS, CONNECTORS, END, IN_CAPITALS, START, Matches, PhraseIndex, Words

LONGEST = 24  # words of a phrase
MOST_SHARING = 6  # landmarks; a part of more names than that means none of them
DIVIDERS = r"\s[-–—/]\s|[():;*|]|,\s"  # between the pieces of a name, as in "Melbourne Cricket Ground (MCG)"
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Hangul}]"
# The chance that a post with such a phrase is at the landmark, before any post has been seen.
WHOLE_NAME, PIECE, INITIALS, CATEGORY = 0.97, 0.8, 0.7, 0.65
LOWER_CASE, LONG_WORD = 0.5, 10  # what is left of it for a lone word in lower case, of fewer letters than that
SHORT_LIST = 1000  # names; in a longer list, more everyday words are part of one by chance


@dataclass(frozen=True)
class Gazetteer:
    index: PhraseIndex
    meanings: Sparse  # [phrase, landmark]: the chance that a post with it is there; branches of a chain share it

    @staticmethod
    def of(landmarks: pl.DataFrame) -> "Gazetteer":
        """From the list's names, aliases and categories."""
        phrases, words = phrases_of(landmarks)
        meant = phrases.filter(pl.col("chance") > 0)
        keys, phrase = np.unique(meant["key"].to_numpy(), return_inverse=True)
        columns, chances = (Ragged.grouped(meant[name].to_numpy(), phrase, len(keys)) for name in ("landmark", "share"))
        meanings = Sparse(
            columns.with_values(columns.values.astype(np.int32)), chances.values.astype(np.float32), landmarks.height
        )
        return Gazetteer(PhraseIndex.of(keys, phrases["key"].to_numpy(), words), meanings)


def sureness(matches: Matches, words: Words) -> np.ndarray:
    """[match]: 1, or less if it may well be something else: a misspelling, or a lone word in lower case."""
    first = words.facts[matches.first]
    letters, is_alone = (first[:, END] - first[:, START]).astype(np.float32), matches.words == 1
    per_typo = np.where(is_alone, np.clip((letters - 3) / 4, 0, 0.9), np.float32(0.9))
    is_plain = is_alone & (first[:, CAPITALS] == 0) & (letters < LONG_WORD)
    return per_typo ** matches.typos.astype(np.float32) * np.where(is_plain, np.float32(LOWER_CASE), np.float32(1))


def phrases_of(landmarks: pl.DataFrame) -> tuple[pl.DataFrame, Words]:
    """A row for each phrase and landmark, and the words of all names.

    `chance` is that of the phrase being a true mention, or 0 if it is only the beginning of one. `share` is the
    landmark's part of that, `key` is the phrase's hash, and `written` a way to write it.
    """
    names = _names(landmarks)
    words = Words.of(names["written"])
    found = [_parts(names, words), _hashtags(names), _initials(names.filter(chance=WHOLE_NAME)), _categories(landmarks)]
    phrases = pl.concat([table.select("landmark", "key", "written", "chance", "weight") for table in found])
    phrases = phrases.sort("key", "landmark", "chance", "weight", "written", descending=True)
    phrases = phrases.unique(["key", "landmark"], keep="first", maintain_order=True)
    is_vague = (pl.col("chance") < WHOLE_NAME) & (pl.len().over("key") > MOST_SHARING)
    phrases = phrases.with_columns(
        pl.when(is_vague | (pl.col("chance") == 0)).then(0.0).otherwise(name).alias(name)
        for name in ("chance", "weight")
    )
    share = pl.col("chance") * pl.col("weight") / pl.col("weight").sum().over("key")
    return phrases.with_columns(share=share.fill_nan(0)), words


def _names(landmarks: pl.DataFrame) -> pl.DataFrame:
    """Each name and alias, each in Latin letters too, and the pieces that brackets and dashes cut them into."""
    written = pl.concat_list("name", pl.col("aliases").fill_null("").str.split("|"))
    names = landmarks.select(landmark=pl.int_range(pl.len()), written=written).explode("written").drop_nulls()
    unspaced = names.filter(pl.col("written").str.contains(UNSPACED))
    latin = unspaced.with_columns(written=pl.Series([anyascii(name) for name in unspaced["written"]], dtype=pl.String))
    names = pl.concat([names, latin]).filter(pl.col("written") != "").with_columns(chance=WHOLE_NAME)
    pieces = names.filter(pl.col("written").str.contains(DIVIDERS))
    pieces = pieces.with_columns(
        pl.col("written").str.replace_all(DIVIDERS, "|").str.split("|").list.first(), chance=PIECE
    )
    bracketed = names.with_columns(pl.col("written").str.extract(r"\(([A-Z][A-Z\d]+)\)"), chance=WHOLE_NAME - 0.01)
    return pl.concat([names, pieces, bracketed.drop_nulls()])


def _parts(names: pl.DataFrame, words: Words) -> pl.DataFrame:
    """Every run of each name's words. The more of the name's rare words it has, the likelier it means the name."""
    uses = pl.DataFrame({"key": words.keys.values, "landmark": names["landmark"].gather(words.keys.rows)})
    sharing = uses.select(pl.col("landmark").n_unique().over("key")).to_series().to_numpy()
    rarity = np.append(0, np.cumsum(np.log1p(names.height / sharing)))
    spans = words.spans(LONGEST)
    name, first, last = (spans[column].to_numpy() for column in ("text", "first", "last"))
    start, end = words.offsets[name], words.offsets[name + 1]
    cover, is_whole = (
        (rarity[last + 1] - rarity[first]) / (rarity[end] - rarity[start]),
        (first == start) & (last + 1 == end),
    )

    begin, stop = (words.facts[word, column].astype(np.int64) for word, column in ((first, START), (last, END)))
    written = strings_of(Ragged(words.letters, np.array([0, len(words.letters)])).cut(begin, stop))
    # A character of a script without spaces says about half as much as a word.
    size = (last - first + 1) - written.str.count_matches(UNSPACED).to_numpy() / 2
    is_distinct = written.str.contains(rf"\p{{L}}{{3}}|{UNSPACED}.+{UNSPACED}").to_numpy()
    rare = min(1, SHORT_LIST / max(1, names.height))
    partly = np.where(size >= 2, (0.65 + 0.3 * cover) * rare**0.25, (0.1 + 0.75 * cover) * rare**0.6) * is_distinct
    whole = names["chance"].to_numpy()[name] * np.where(written.str.len_bytes().to_numpy() < 3, 0.3, 1)
    return spans.select(
        "key",
        landmark=names["landmark"].gather(name),
        written=names["written"].gather(name).zip_with(pl.Series(is_whole), written),
        chance=np.where(is_whole, whole, partly),
        weight=np.where(is_whole, whole**8, 0.02 * cover**2),  # a whole name wins over a part of another
    )


def _hashtags(names: pl.DataFrame) -> pl.DataFrame:
    """A name as one word keeps its articles."""
    keys = Words.of(names["written"], connectors=True).joined()
    return names.with_columns(
        key=keys, written="#" + pl.col("written").str.replace_all(r"\W", ""), weight=pl.col("chance") ** 8
    )


def _initials(names: pl.DataFrame) -> pl.DataFrame:
    """Without articles (MCG), with them (MoMA), or with two letters of the last word (MACBA)."""
    every = plain_words(names["written"].str.replace_all(r"\(.*\)", "").str.replace_all("['’]", " ")).str.split(" ")
    main = every.list.eval(pl.element().filter(~pl.element().is_in([*CONNECTORS.split(), "s"])))
    firsts, all_firsts = (words.list.eval(pl.element().str.head(1)).list.join("") for words in (main, every))
    longer = firsts + main.list.last().str.slice(1, 1).str.extract("([aeiou])")
    ways = ((firsts, 3, 0.1), (all_firsts, 4, 0.03), (longer, 5, 0.03))
    found = pl.concat(
        names.with_columns(written=letters.str.to_uppercase(), chance=INITIALS, weight=weight).filter(
            pl.col("written").str.contains(rf"^[A-Z]{{{fewest},8}}$")
        )
        for letters, fewest, weight in ways
    )
    found = found.with_columns(key=Words.of(found["written"], connectors=True).joined())
    # Those that could be a word count only in capitals.
    is_no_word = ~found["written"].str.contains("[AEIOUY]") | (found["written"].str.len_bytes() > 4)
    return pl.concat([found.with_columns(key=found["key"].to_numpy() + IN_CAPITALS), found.filter(is_no_word)])


def _categories(landmarks: pl.DataFrame) -> pl.DataFrame:
    """A category that only one landmark has, as in "the aquarium", with the beginnings that lead to it."""
    kinds = landmarks.select(landmark=pl.int_range(pl.len()), written=pl.col("category").str.extract_all(r"[^/,;()|]+"))
    kinds = kinds.explode("written").drop_nulls().filter(pl.col("written").str.len_bytes() > 2)
    words = Words.of(kinds["written"])
    spans = words.spans(LONGEST)
    spans = spans.filter(spans["first"].to_numpy() == words.offsets[spans["text"].to_numpy()])
    is_whole = pl.Series(spans["last"].to_numpy() + 1 == words.offsets[spans["text"].to_numpy() + 1])
    kinds = kinds[spans["text"]].with_columns(key=spans["key"], weight=0.01)
    return kinds.with_columns(chance=CATEGORY * (is_whole & (pl.col("landmark").n_unique().over("key") == 1)))
