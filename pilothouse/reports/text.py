"""Text as reports hold it: bounded, and fit for JSON and a database."""

MAX_MESSAGE_CHARS = 2_000
UNKNOWN_WRITER = "an unknown writer"


def clip(text: str, limit: int = MAX_MESSAGE_CHARS) -> str:
    """Cut text to the limit, and spell out what JSON or a database would refuse."""
    if len(text) > limit:
        note = f"… [cut from {len(text)} characters]"
        text = text[: limit - len(note)] + note
    if text.isascii() and "\0" not in text:
        return text
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def clip_middle(text: str, limit: int = MAX_MESSAGE_CHARS) -> str:
    """As `clip`, for text whose end matters most, such as a traceback."""
    if len(text) > limit:
        note = f"\n… [cut from {len(text)} characters] …\n"
        head = (limit - len(note)) // 3
        text = text[:head] + note + text[head + len(note) - limit :]
    return clip(text, limit)


def summary(error: BaseException) -> str:
    """`KeyError: 'spec'`."""
    try:
        text = str(error)
    except Exception:
        text = "(its text cannot be made)"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def object_key(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name
