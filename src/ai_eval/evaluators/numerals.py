"""Reads the one number in a text, as people and models write it. It is read whole, or not at all."""

import decimal
import re
import unicodedata
from decimal import Decimal

from ai_eval.evaluators.method import join_first
from ai_eval.util.unicode import canonical
from ai_eval.util.values import quote_briefly

EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
_LIKE_A_FLOAT = decimal.Context(prec=15)

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
# Other forms of the decimal point, the separator of thousands, the dash and the minus sign.
_SIGNS = str.maketrans("．٫٬’‒–—﹣－➖", "..,'---−−−")
_RESPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=[０-９])，(?=[０-９]{3})", ","),
        (r"\{,\}|,\\!", ","),
        (r"\{\.\}", "."),
        (r"\\[,;:! ]|(?<=\d)~", " "),
        (r"\\[dt]?frac ?\{(-?\d{1,15})\} ?\{(\d{1,15})\}", r"\1⁄\2"),
        (r"\\[dt]?frac ?(\d) ?(\d)", r"\1⁄\2"),
        (r"\\(?:times|cdot)(?![a-z])", "×"),
        (r"\\(?:boxed|text|textbf|mathbf|mathrm)\{|\\(?=[$%])|</?(?:b|i|em|strong)>", ""),
    )
]
_MIXED_FRACTION = re.compile(r"(?<=\d)(?=\\[dt]?frac)")

_POWERS_OF_TEN = {
    **{"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12},
    **{"k": 3, "mn": 6, "bn": 9, "百": 2, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8, "만": 4, "억": 8},
}
_SCALE = (
    r"(?:[ *-]{0,4}(?i:hundred|thousand|lakh|million|crore|billion|trillion)s?\b"
    r"| ?(?:k|mn|bn)(?![^\W\d]|[ΩΩ/])| ?[百千万萬亿億만억](?![米克瓦卡分]))"
)
_MARKUP = r"[*_`$€£¥₹₩]{0,6}"
# Anything number-like is found first and judged after, so that 3,14 is never read as 3 or as 14.
_CANDIDATE = re.compile(
    rf"""
    (?P<minus>
        (?: (?<![0-9A-Za-z])(?:-|−\ ?) | (?<==\ )-\ | \b(?i:minus|negative)\ | [负負] )
        {_MARKUP} (?:(?<=[$€£¥₹₩])\ )?
    )?
    (?:
        (?:(?P<whole>[0-9]{{1,15}})\ )? (?P<above>[0-9]{{1,15}})⁄(?P<below>[0-9]{{1,15}})(?![0-9])
        | (?P<digits>
            (?: [1-9][0-9]{{0,2}}(?:[\ '_][0-9]{{3}}(?![0-9]))+ | (?:(?<![\w.])\.)?[0-9]+ )
            (?:[.,][0-9]+)* (?:[eE][-−+]?[0-9]+)?
        )
        (?:
            (?P<times_ten>\ ?[×x*·⋅]\ ?10)?
            (?P<power> ⁻?[⁰¹²³⁴-⁹]+ | \^[-−+]?[0-9]+(?![.,]?[0-9]) | \^\{{[-−+]?[0-9]+\}} )
        )?
    )
    """
    + f"(?P<scales>(?-x:{_SCALE}){{0,3}})",
    re.VERBOSE,
)
_DIGITS = re.compile(r"([1-9]\d{0,2}([, '_]\d{3})+|[1-9]\d?(,\d\d)+,\d{3}|\d*)(\.\d+)?([eE][-−+]?\d{1,4})?")
# What makes the digits beside it a part of another number, which is not read.
_CHANGES_WHAT_FOLLOWS = re.compile(
    r"(?:[√∛±∓^⁄π]|\\pm|\+/-|sqrt|frac|\}\{|\b(?:log|ln|exp)(?=[({]))[ ({]{0,2}$"
)
_CHANGES_WHAT_PRECEDES = re.compile(
    r"""
    [⁰¹²³⁴-⁹⁺⁻₀-₉⁄] | \^(?!\{?\\circ) | (?:[KMBTGmb]|MM|tn|i)\b(?!/) | \ ?[×*/]?\ ?(?:[π√]|\\?pi\b|\\?sqrt)
    | [ *-]{1,4}(?i:
        dozens? | squared | cubed | factorial | grand | and\ (?:a\ |one\ )?(?:half|third|quarter)
        | halves | thirds | (?:four|fif|six|seven|eigh|nin|ten|hundred|thousand|million)ths
        | (?:m|b|tr|quadr|quint)il(?:l?ion|liard|jard|joen|lón|lon|hão|hõe|iard)\w* | mil | mille | mila
        | tausend | mio | mrd | тыс\w* | млн | млрд | миллион\w* | миллиард\w*
    )\b
    """,
    re.VERBOSE,
)
_SCALE_OF_MONEY = re.compile(r" [KMBTmb]\b")
_MORE_IN_WORDS = re.compile(
    r" (?:and )?(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|\w+[nrfxhe]ty)\b"
    r"|[一二三四五六七八九十半]"
)
_OTHER_BASE = re.compile(r"0[xXbo][0-9A-Fa-f]")
_OPERATOR = re.compile(r" ?(?:[-−+*/×x÷:·'_]|\*\*)? ?")


def number_in(text: str) -> Decimal:
    """Returns the one number in a text. Raises `ValueError` if it has none, several, or one in doubt."""
    plain = _respelt(text)
    numbers: dict[Decimal, None] = {}  # a set that keeps its order
    expression = None
    previous = None
    for match in _CANDIDATE.finditer(plain):
        numbers[_value_of(match)] = None
        if previous and _OPERATOR.fullmatch(plain, previous.end(), match.start()):
            expression = plain[previous.start() : match.end()]
        previous = match
    if not numbers:
        raise ValueError(f"there is no number in {quote_briefly(text)}")
    if len(numbers) > 1:
        raise ValueError(f"there are several numbers: {join_first(list(map(number_text, numbers)))}")
    if expression:  # A number may be repeated, but 5 × 5 is not 5.
        raise _unreadable(expression)
    return next(iter(numbers))


def number_text(number: Decimal) -> str:
    """Returns a number as a comment gives it."""
    return f"{number:.30g}"


def _respelt(text: str) -> str:
    """Returns the text with ASCII digits, without LaTeX, and with each fraction as `1⁄2`."""
    text = _MIXED_FRACTION.sub(" ", canonical(text).translate(_SIGNS))
    for pattern, replacement in _RESPELLINGS:
        text = pattern.sub(replacement, text)
    text = re.sub(r"(?![0-9])\d", lambda digit: str(unicodedata.decimal(digit[0])), text)
    text = re.sub("(?<=[0-9])(?=[¼-¾⅐-⅞])", " ", text)
    return re.sub("[¼-¾⅐-⅞]", lambda fraction: unicodedata.normalize("NFKC", fraction[0]), text)


def _value_of(match: re.Match[str]) -> Decimal:
    _require_whole(match)
    value = _fraction(match) if match["above"] else _decimal(match)
    for scale in re.findall(f"(?i){'|'.join(_POWERS_OF_TEN)}", match["scales"]):
        value = EXACT.multiply(value, 10 ** _POWERS_OF_TEN[scale.casefold()])
    return value.copy_negate() if match["minus"] else value


def _require_whole(match: re.Match[str]) -> None:
    """Raises `ValueError` if what stands beside the match belongs to the number."""
    text = match.string
    start, end = match.span()
    before = _CHANGES_WHAT_FOLLOWS.search(text, max(0, start - 8), start)
    after = _CHANGES_WHAT_PRECEDES.match(text, end) or _OTHER_BASE.match(text, start)
    if not after and match["scales"]:
        after = _MORE_IN_WORDS.match(text, end)
    if not after and re.search("[$€£¥₹₩]", text[max(0, start - 1) : end]):
        after = _SCALE_OF_MONEY.match(text, end)
    if before or after:
        raise _unreadable(text[before.start() if before else start : after.end() if after else end])


def _fraction(match: re.Match[str]) -> Decimal:
    below = int(match["below"])
    if not below:
        raise _unreadable(match[0])
    return _LIKE_A_FLOAT.divide(int(match["whole"] or 0) * below + int(match["above"]), below)


def _decimal(match: re.Match[str]) -> Decimal:
    digits = match["digits"]
    if not _DIGITS.fullmatch(digits):
        raise _unreadable(digits)
    value = Decimal(re.sub("[, '_]", "", digits).replace("−", "-"))
    if not match["power"]:
        return value
    exponent = match["power"].translate(_SUPERSCRIPTS).strip("^{}").replace("−", "-")
    # Only ten is raised to a power. After any other number, a raised digit may be a footnote.
    if len(exponent) > 4 or not (match["times_ten"] or digits == "10"):
        raise _unreadable(match[0])
    return EXACT.scaleb(value if match["times_ten"] else Decimal(1), int(exponent))


def _unreadable(text: str) -> ValueError:
    return ValueError(f"{quote_briefly(text.strip())} is not a number like 1,234.5")
