"""Keep keys out of messages and files."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from toolgauge.io.variables import REFERENCE, is_named_like_a_secret

HIDDEN = "[key]"
_LONGEST_PLAIN_PART = 12  # "deployments" and "api" are plain. Nothing says that a longer part of a path is not a key.
_SHORTEST_KEY = 16
_SHORTEST_SECRET = 6  # a placeholder such as "x" or "EMPTY" would garble a message

# These settings go to another program as they are, so they are searched more strictly than ours and a task's.
_PASSED_ON = {"command", "extra_args", "extra_body"}
_SURE_NAME = (
    r"(?:api|access|auth|secret|private|hf|hub|session|bearer|client|subscription)[-_]?(?:key|token)s?"
    r"|hf_token_\w+|secret|pass(?:w(?:or)?d|phrase)|authorization|credentials?|cookie|hft"
)
_ORDINARY = "".join(
    f"(?<!(?<![a-z]){word}.)"
    for word in ("eos", "bos", "pad", "unk", "sep", "stop", "start", "end", "prompt_cache", "no")
)
_LIKELY_NAME = rf"{_SURE_NAME}|signature|jwt|bearer|(?<![a-z])(?:pwd|pass|pat)|{_ORDINARY}(?:auth|key|token)"
_RANDOM = r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{20,}"
_PREFIX = r"(?:sk-|hf_|gsk_|ghp_|github_pat_|glpat-|xai-|nvapi-|AIza)"
_WORD = r"""(?:[^\s"'&,\[\]{}]|[&,](?=\w)(?![\w.-]+[=:]))+"""  # it stops before the next setting
_VALUE = rf"""(?P<secret>(?<=")[^"]+|(?<=')[^']+|{_WORD})"""
_NOT_A_HASH = r"(?<!sha256:)(?<!revision[ =])"


class _SecretPatterns(NamedTuple):
    name: re.Pattern[str]  # matches the name of a setting or a flag that holds a secret
    in_text: list[re.Pattern[str]]  # each finds a secret inside a text


def _patterns(name: str, shape: str) -> _SecretPatterns:
    """Compile the patterns for secrets that go by a `name`, or that have the `shape` of a key."""
    in_text = (
        r"""(?i:authorization|cookie): *+(?P<secret>[^"'\[\]]+)""",
        rf"""(?i:{name})["']?\s*[=:]\s*["']?(?:(?:Bearer|Basic) +)?+{_VALUE}""",
        r"""--api-keys? +(?P<secret>[^\s"'\[-]\S*(?: +[^\s-]\S*)*)""",  # which takes several
        rf"""(?<![\w-])-[\w-]*?(?i:{name})["']?[\s,]++["']?+(?!--){_VALUE}""",
        r"\bBearer +(?P<secret>[\w.~+/=-]{8,})",
        r"(?:-u|--user) +[A-Za-z]\w*:(?P<secret>[^\s\[]+)",
        r"://(?P<secret>[^\s/@]+|[^\s/@:]+:(?!\d+/)[^\s@]+)@",
        rf"(?<![\w/.-]){_NOT_A_HASH}(?P<secret>{shape})(?![\w/.-])",
    )
    return _SecretPatterns(re.compile(rf"(?i:{name})$"), list(map(re.compile, in_text)))


_OURS = _patterns(_SURE_NAME, rf"{_PREFIX}[\w-]{{0,40}}?{_RANDOM}[\w-]*")
_OTHERS = _patterns(_LIKELY_NAME, rf"{_PREFIX}[\w-]{{6,}}|[\w-]{{0,40}}?{_RANDOM}[\w.-]*")


def _text_without_secrets(text: str, patterns: list[re.Pattern[str]], found: list[str]) -> str:
    for variable, value in os.environ.items():  # as `${oc.env:NAME}` or a shell would have put it in
        if len(value) > _LONGEST_PLAIN_PART and value in text and variable != "PWD" and _OTHERS.name.search(variable):
            found.append(value)
            text = text.replace(value, HIDDEN)

    def hide(match: re.Match[str]) -> str:
        if REFERENCE.search(text, max(match.start("secret") - len("env:"), 0), match.end("secret")):
            return match[0]
        found.append(match["secret"])
        return f"{text[match.start() : match.start('secret')]}{HIDDEN}{text[match.end('secret') : match.end()]}"

    for pattern in patterns:
        text = pattern.sub(hide, text)
    return text


def _flags_of(words: Iterable[str]) -> Iterator[str]:
    """Yield, for each word of a command, the flag whose value it is. `--api-key` takes several, and `-u` a login."""
    flag = ""
    for word in words:
        is_login = flag in ("-u", "--user") and re.match(r"[A-Za-z]\w*:", word)
        if word.startswith("--"):
            yield ""
        else:
            yield "password" if is_login else flag
        if re.fullmatch(r"-[\w-]+", word):
            flag = word
        elif not flag.startswith("--api-key"):
            flag = ""


def _without_secrets(value: Any, name: str, found: list[str], *, passed_on: bool, secret: bool) -> Any:
    passed_on = passed_on or not _PASSED_ON.isdisjoint(name.split("."))
    names, patterns = _OTHERS if passed_on else _OURS
    secret = secret or (bool(names.search(name)) and not (isinstance(value, dict) and "_target_" in value))

    def within(member: Any, name: str) -> Any:
        return _without_secrets(member, name, found, passed_on=passed_on, secret=secret)

    if isinstance(value, dict):
        return {key: within(member, str(key)) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(within, value, _flags_of(map(str, value))))
    if secret and value and type(value) in (str, int) and not REFERENCE.search(str(value)):
        found += str(value).split()[-1:]  # without "Bearer"
        return HIDDEN
    # A commit's hash looks like a key.
    if type(value) is str and "revision" not in name:
        return _text_without_secrets(value, patterns, found)
    return value


def without_secrets(settings: Any, name: str = "") -> Any:
    """Hide each value that is named like a key, looks like one, or is in a variable named like one."""
    return _without_secrets(settings, name, [], passed_on=False, secret=False)


def secrets_of(settings: Any) -> list[str]:
    """Return what `without_secrets` hides, so that it can also be hidden where a server quotes it."""
    found: list[str] = []
    _without_secrets(settings, "", found, passed_on=False, secret=False)
    return [secret for secret in found if len(secret) >= _SHORTEST_SECRET]


def without_typed_secrets(message: str, overrides: Iterable[str]) -> str:
    """Hide the secrets of these overrides in a message that may quote them. They need not have parsed."""
    for secret in secrets_of({"command": list(overrides)}):
        message = message.replace(secret, HIDDEN)
    return message


def secrets_in(url: str, key: str | None = None) -> list[str]:
    """Return what could be secret in a request to this URL: the API key, and each long part of the path."""
    parts = [unquote(part) for part in urlsplit(url).path.split("/") if len(part) > _LONGEST_PLAIN_PART]
    parts = [part for part in parts if not REFERENCE.search(part)]
    return [secret for secret in ((key or "").strip(), *parts) if len(secret) >= _SHORTEST_SECRET]


def keys_in_url(url: str) -> list[str]:
    """Return the parts of a URL's path that look like keys. `secrets_in` also has those that are only long."""
    return [part for part in url.split("/")[3:] if secrets_of({"command": part})]


_GIVEN_AS = r"""\\?["']?\s{0,3}[=:]\s{0,3}\\?["']?"""
_KEY_IN_DATA = re.compile(
    rf"""
    (?<![\w-]) (?P<prefixed>
        (?: {_PREFIX} | [sr]k_live_ ) [\w-]{{0,40}}? {_RANDOM} [\w-]* | xox[abp]- [\w-]{{10,}} | AKIA [A-Z\d]{{16}} \b
    )
    | (?: (?i: {_SURE_NAME} | (?<!page_) (?<!page) (?<!next_) token ) | _KEY ) {_GIVEN_AS} (?: (?:Bearer|Basic) [ ] )?
      (?P<named> (?= [\w.~+/=-]{{0,80}}? \d ) [\w.~+/=-]{{16,}} )
    | (?: PASSW(?:OR)?D | SECRET ) = ["']? (?P<in_a_variable> [^\s"']{{6,}} )
    | :// [^\s/@:]{{0,80}} : (?P<password> [^\s/@]{{1,200}} ) @
    | (?P<private_key> -----BEGIN [A-Z ]{{1,30}} PRIVATE [ ] KEY----- (?: [^-] | -(?!----END) )*+ )
    """,
    re.VERBOSE,
)


def keys_in_environment() -> list[str]:
    """Return the value of each environment variable that is named like a secret, and is long enough for one."""
    return [
        value
        for variable, value in os.environ.items()
        if len(value) >= _SHORTEST_KEY and value[0] != "/" and is_named_like_a_secret(variable)
    ]


def data_without_keys(text: str, known_keys: Iterable[str]) -> str:
    """Hide the keys in a tool's result. It hides less than `without_secrets`, as a task may be about a door's code."""
    for key in known_keys:
        text = text.replace(key, HIDDEN)
    return _KEY_IN_DATA.sub(lambda found: found[0].replace(found[str(found.lastgroup)], HIDDEN), text)


def _spellings(character: str) -> str:
    """Return a pattern for a character as JSON, a URL or a page may write it, even inside a quoted string."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    escaped = rf"\\{{1,4}}u{code:04x}|{re.escape(quote(character, safe=''))}|&#x{code:x};|&#{code};"
    return rf"(?:\\{{0,7}}{re.escape(character)}|(?i:{escaped}))"


def pattern_for(secrets: Iterable[str]) -> re.Pattern[bytes] | None:
    """Compile a pattern that finds these secrets however they are escaped. Return None if there are none."""
    spelt = ["".join(map(_spellings, secret)) for secret in sorted(secrets, key=len, reverse=True)]
    return re.compile("|".join(spelt).encode()) if spelt else None


def shown_url(url: str, key: str | None = None) -> str:
    """Return the URL with anything in its path that could be a secret hidden."""
    try:
        pattern = pattern_for(secrets_in(url, key))
        host = urlsplit(url).netloc
    except ValueError:
        return HIDDEN
    start, _, path = url.partition(host) if host else ("", "", url)
    if pattern:
        path = pattern.sub(HIDDEN.encode(), path.encode()).decode()
    return start + host + path
