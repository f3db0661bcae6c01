"""Finding items that have no single right answer, or lose it when their options move."""

import polars as pl

from mlxscore.items.options import folded

_ENGLISH = (
    r"\b(all|none|both|neither|either|any|each|one|two|three|some)( of)?( the| these)?"
    r"( answers| options| choices| statements| reasons)?( listed| given| mentioned)?"
    r" (above|below|preceding|foregoing|previous)"
    r"( (answers?|options?|choices?|statements?|are|is|can|could|may|will|would)\b|\W*$|[,.;:])"
    r"|\bof the (above|foregoing)\b"
)
_POLISH = (
    r"\b(wszystk\w+|żad\w+|ob[aiuy]\w*|każd\w+|dowoln\w+|któr\w+|jed[en]\w+|dw[aiu]\w*|nic)"
    r"( odpowied\w+| opcj\w+| stwierdze\w+)?( z)?( wymienion\w+)?"
    r" ((po[wn][yi]ższ|poprzedni)\w+|(po)?wyżej( wymienion\w+|\W*$))"
)
_GERMAN = (
    r"\b(alle[s]?|kein\w*|nichts|beide[s]?|jede[rs]?|eine[rs]?)( der| des| von den| vom| von dem)?"
    r"( antworten| optionen| aussagen)?"
    r" (oben ?(genannt|stehend|aufgeführt|erwähnt)\w*|obige\w*|vor(genannt|stehend|herig)\w*)"
)
_LETTER = r"\(?[a-h][.)]?"
_LINK = "and|or|nor|but not|&|i|oraz|lub|albo|ani|jak i|ale nie|und|oder|noch|als auch|aber nicht"
_BEFORE = (
    "both|neither|either|only|options?|answers?|choices?|of|zarówno|ani|albo|tylko|ob[aiy]\\w*"
    "|odpowied\\w+|opcj\\w+|sowohl|weder|entweder|nur|beide|antwort\\w*|option\\w*"
)
_AFTER = (
    "only|above|both|are|is|correct|true|false|tylko|powyżej|są|jest|poprawn\\w+|prawidłow\\w+"
    "|prawdziw\\w+|sind|ist|richtig|korrekt|wahr"
)
# The whole option, since "vitamins A and D" names no other option.
_NAMED_LETTERS = (
    rf"^(({_BEFORE}):? )*{_LETTER}([, ] ?{_LETTER})*(,? ({_LINK}) {_LETTER})+( ({_AFTER}))*\.?$"
)


def refers_to_positions(option: pl.Expr) -> pl.Expr:
    """As "all of the above" and "both A and B" do, in English, Polish or German.

    "None of these" means the other options wherever it stands, so moving it does not falsify it.
    """
    return folded(option).str.contains(
        "(?i)" + "|".join((_ENGLISH, _POLISH, _GERMAN, _NAMED_LETTERS))
    )


def audit(pairs: pl.DataFrame) -> pl.DataFrame:
    """Add `fault`, null for a sound pair, and `position_dependent`. Any language counts for all."""
    options = pl.col("options").list.eval(folded(pl.element()))
    language = pl.col("language")
    where = pl.when(language.n_unique() > 1).then(" in " + language).otherwise(pl.lit(""))
    own_fault = (
        pl.when(pl.col("question") == "")
        .then(pl.format("the question is empty{}", where))
        .when(options.list.contains(""))
        .then(pl.format("an option is empty{}", where))
        .when(options.list.n_unique() < options.list.len())
        .then(pl.format("two options are equal{}", where))
    )
    positional = pl.col("options").list.eval(refers_to_positions(pl.element())).list.any()
    return pairs.with_columns(fault=own_fault, position_dependent=positional).with_columns(
        pl.col("position_dependent").any().over("id"),
        fault=pl.when(uneven_options())
        .then(pl.lit("the languages differ in their number of options"))
        .when(pl.col("gold").n_unique().over("id") > 1)
        .then(pl.lit("the answer keys disagree"))
        .otherwise(pl.col("fault").drop_nulls().first().over("id")),
    )


def uneven_options() -> pl.Expr:
    return pl.col("options").list.len().n_unique().over("id") > 1
