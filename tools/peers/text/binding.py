"""libtenon-text's tokenizer and chat calls, through ctypes."""

import ctypes as c
from pathlib import Path
from typing import Any, NamedTuple


class EncodeOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        *[
            (name, c.c_bool)
            for name in ("bare", "plain_text", "offsets", "truncate_left", "pad_left")
        ],
        ("truncation", c.c_int),
        *[(name, c.c_int64) for name in ("max_length", "min_length", "multiple")],
    ]


class RawEncoding(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("count", c.c_int64),
        ("ids", c.POINTER(c.c_int32)),
        ("type_ids", c.POINTER(c.c_uint8)),
        ("sources", c.POINTER(c.c_int8)),
        ("offsets", c.POINTER(c.c_uint32)),
    ]


class ChatOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("template", c.c_char_p),
        ("variables", c.c_char_p),
        ("closed", c.c_bool),
    ]


class Encoding(NamedTuple):
    ids: list[int]
    type_ids: list[int]
    offsets: list[tuple[int, int]]  # in bytes


class TenonError(Exception):
    pass


class Library:
    def __init__(self, build: Path) -> None:
        self.core = c.CDLL(str(build / ".libs/libtenon.so"), c.RTLD_GLOBAL)
        self.text = c.CDLL(str(build / ".libs/libtenon-text.so"))
        self.core.tn_scope_new.restype = c.c_void_p
        self.core.tn_scope_message.restype = c.c_char_p
        self.lasting = c.c_void_p(self.core.tn_scope_new(None))
        self.passing = c.c_void_p(self.core.tn_scope_new(None))

    def call(self, scope: c.c_void_p, name: str, *arguments: Any) -> c.c_void_p:
        function = getattr(self.text, name)
        function.restype = c.c_void_p
        result = function(scope, *arguments)
        if not result:
            message = self.core.tn_scope_message(scope).decode()
            self.core.tn_scope_clear_error(scope)
            raise TenonError(message)
        return c.c_void_p(result)


class Tokenizer:
    """From a path, or from the content of a tokenizer.json."""

    def __init__(self, library: Library, source: Path | str) -> None:
        self.library = library
        if isinstance(source, Path):
            self.handle = library.call(library.lasting, "tn_tokenizer_load", bytes(source))
        else:
            data = source.encode()
            self.handle = library.call(
                library.lasting, "tn_tokenizer_load_memory", data, c.c_size_t(len(data))
            )

    def close(self) -> None:
        self.library.core.tn_drop(self.library.lasting, self.handle)

    def call(self, name: str, *arguments: Any) -> c.c_void_p:
        self.library.core.tn_scope_reset(self.library.passing)
        return self.library.call(self.library.passing, name, self.handle, *arguments)

    def encode_raw(self, texts: list[bytes], **options: Any) -> RawEncoding:
        arguments = [part for text in texts for part in (text, c.c_size_t(len(text)))]
        settings = EncodeOptions(size=c.sizeof(EncodeOptions), **options)
        result = self.call(
            "tn_encode_pair" if len(texts) == 2 else "tn_encode", *arguments, c.byref(settings)
        )
        return RawEncoding.from_address(result.value or 0)

    def encode(self, *texts: str, **options: Any) -> Encoding:
        raw = self.encode_raw([text.encode() for text in texts], offsets=True, **options)
        offsets = raw.offsets[: 2 * raw.count]
        return Encoding(
            raw.ids[: raw.count],
            raw.type_ids[: raw.count],
            list(zip(offsets[::2], offsets[1::2], strict=True)),
        )

    def decode(self, ids: list[int], keep_special: bool) -> str:
        length = c.c_size_t()
        text = self.call(
            "tn_decode",
            (c.c_int32 * len(ids))(*ids),
            c.c_int64(len(ids)),
            keep_special,
            c.byref(length),
        )
        return c.string_at(text, length.value).decode()

    def render(self, template: str, variables: str) -> str:
        options = ChatOptions(c.sizeof(ChatOptions), template.encode(), variables.encode())
        return c.string_at(self.call("tn_chat_render", None, 0, c.byref(options))).decode()
