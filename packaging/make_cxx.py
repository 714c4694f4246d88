#!/usr/bin/env python3
"""Writes the methods and functions of tenon.hpp, from the C headers and cxx-forms.txt.

    packaging/make_cxx.py FOLDER

`make update-docs` puts them in include/tenon/cxx/, and `make check-docs` finds them stale.
"""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
HEADERS = HERE.parent / "include" / "tenon"
WHOLE = "create view index math reduce nn linalg statistics signal layers".split()
PARTS = {"tensor": ["empty"], "autograd": ["detach", "grad"]}
NUMBER_OPERANDS = {"a", "b", "other", "low", "high"}  # in math.h
NOTICE = '/* Written by "make update-docs" from the C headers and packaging/cxx-forms.txt. */\n'

# A C type, and the kind of C++ parameter that stands for it.
KINDS = {
    "tn_tensor *": "tensor",
    "tn_tensor *const *": "tensor_list",
    "const int64_t *": "std::vector<int64_t>",
    "const double *": "std::vector<double>",
    "tn_module *": "Module",
    "const tn_map *": "tensor_map",
    "tn_dims": "int_list",
    "tn_dtype": "tn_dtype",
    "const char *": "text",
    "int": "dimension",
    "int64_t": "exactly<int64_t>",
    "double": "exactly<double>",
    "bool": "exactly<bool>",
}
LISTS = {"tn_tensor *const *", "const int64_t *", "const double *"}  # each comes with a count
FURTHER_RESULT = "tn_tensor **"

# How a kind is declared, where that is not as its name, and how it passes to C.
DECLARED = {
    "tensor": "const tensor &",
    "complex": "const complex_tensor &",
    "tensor_map": "const tensor_map &",
    "int_list": "const int_list &",
    "tensor_options": "const tensor_options &",
    "dimension": "exactly<int64_t> ",
    "std::vector<int64_t>": "const std::vector<int64_t> &",
    "std::vector<double>": "const std::vector<double> &",
}
PASSED = {
    "tensor": "{0}.get()",
    "complex": "{0}.parts().get()",
    "Module": "{0}.get()",
    "tensor_map": "{0}.get()",
    "operand": "{0}.in(call)",
    "tensor_list": "{0}.in(call), {0}.count()",
    "int_list": "{0}",
    "tn_dtype": "{0}",
    "dimension": "detail::dimension({0})",
    "std::vector<int64_t>": "{0}.data(), static_cast<int>({0}.size())",
    "std::vector<double>": "{0}.data(), static_cast<int>({0}.size())",
}

# A C result, the type that stands for it, and the statement that gives that.
RESULTS = {
    "tn_tensor *": ("tensor ", "return call.give({});"),
    "tn_list": ("std::vector<tensor> ", "return call.give({});"),
    "tn_module *": ("Module ", "return Module(call.check({}));"),
    "tn_map *": ("tensor_map ", "return tensor_map(call.check({}));"),
    "tn_status": ("void ", "call.check({});"),
    "bool": ("bool ", "return call.check({});"),
}
FROM_OPTIONS = {"dtype": "options.dtype_or()", "device": "options.device_name()"}
HAS_ORIGIN = {"tensor", "complex", "operand", "tensor_list"}


@dataclass
class Function:
    name: str
    header: str
    result: str
    parameters: dict[str, str]  # C types by name, without the scope and the lists' counts

    def inputs(self) -> list[str]:
        return [name for name, c_type in self.parameters.items() if c_type != FURTHER_RESULT]

    def kind_of(self, name: str) -> str:
        if name == "options":
            return "tensor_options"
        kind = KINDS[self.parameters[name]]
        takes_numbers = self.header == "math" and name in NUMBER_OPERANDS and kind == "tensor"
        return "operand" if takes_numbers else kind

    def can_be_wrapped(self) -> bool:
        return self.result in RESULTS and all(
            self.parameters[name] in KINDS for name in self.inputs()
        )


@dataclass
class Parameter:
    name: str
    kind: str
    default: str

    def declaration(self) -> str:
        declared = DECLARED.get(self.kind, self.kind + " ") + self.name
        return f"{declared} = {self.default}" if self.default else declared


@dataclass
class Form:
    names: str = "*"
    parameters: str = "..."
    expressions: dict[str, str] = field(default_factory=dict)
    is_complex: bool = False


def read_functions() -> list[Function]:
    functions = []
    for header in WHOLE + list(PARTS):
        source = " ".join((HEADERS / f"{header}.h").read_text().split())
        declared = re.findall(r"TN_API ([\w *]+?) ?tn_(\w+)\(tn_scope \*s, ([^;]*)\);", source)
        for result, name, listed in declared:
            parameters: dict[str, str] = {}
            before = ""
            for c_type, parameter in re.findall(r"(\w[^,]*?) ?(\w+)(?:,|$)", listed):
                if not (before in LISTS and c_type == "int"):
                    parameters[parameter] = c_type
                before = c_type
            if name in PARTS.get(header, [name]):
                functions.append(Function(name, header, result, parameters))
    return functions


def read_forms() -> dict[str, list[Form]]:
    forms: dict[str, list[Form]] = {}
    for line in (HERE / "cxx-forms.txt").read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        functions, rest = line.split(": ", 1)
        parts = re.fullmatch(r"([^(]*)\(((?:[^()]|\([^()]*\))*)\) ?(.*?) ?(-> complex)?", rest)
        if not parts and rest != "-":
            raise SystemExit(f"cxx-forms.txt: cannot read: {line}")
        for function in functions.split():
            forms.setdefault(function, [])
            if parts:
                expressions = dict(each.split("=", 1) for each in parts[3].split("; ") if each)
                forms[function].append(Form(parts[1] or "*", parts[2], expressions, bool(parts[4])))
    return forms


def parameters_of(function: Function, form: Form) -> list[Parameter]:
    listed = function.inputs()
    if form.parameters != "...":
        listed = re.split(r", (?![^(]*\))", form.parameters)
    parameters = []
    for each in listed:
        declared, _, default = each.partition("=")
        kind, _, name = declared.rpartition(" ")
        parameters.append(Parameter(name, kind or function.kind_of(name), default))
    return parameters


def c_call(function: Function, form: Form, kinds: dict[str, str]) -> tuple[str, list[str]]:
    """The expression that calls the C function, and the further results that it stores."""
    arguments, further = ["call"], []
    for name, c_type in function.parameters.items():
        if name in form.expressions:
            arguments.append(form.expressions[name])
        elif c_type == FURTHER_RESULT:
            arguments.append(f"&{name}")
            further.append(name)
        elif name in kinds:
            arguments.append(PASSED.get(kinds[name], "{0}.value").format(name))
        else:
            arguments.append(FROM_OPTIONS[name])
    expression = f"tn_{function.name}({', '.join(arguments)})"
    expression = form.expressions.get("result", "result").replace("result", expression)
    return f"options.finish(call, {expression})" if "options" in kinds else expression, further


def definition(function: Function, form: Form, name: str, is_method: bool) -> list[str]:
    parameters = parameters_of(function, form)
    first = parameters[0].name
    kinds = {p.name: p.kind for p in parameters}
    if is_method and kinds[first] == "operand":
        kinds[first] = "tensor"
    expression, further = c_call(function, form, kinds)
    origins = [each for each, kind in kinds.items() if kind in HAS_ORIGIN][:2]
    body = [f"const {kinds[first]} &{first} = *this;"] if is_method else []
    body.append(f"detail::call call({', '.join(origins)});" if origins else "detail::call call;")
    if function.name.endswith("_"):
        result = "const tensor &"
        body += [f"call.check({expression});", f"return {first};"]
    elif further:
        result = f"std::tuple<{', '.join(['tensor'] * (1 + len(further)))}> "
        body += [f"tn_tensor *{each} = nullptr;" for each in further]
        body.append(f"tn_tensor *result = {expression};")
        body.append(f"return {{{', '.join(f'call.give({r})' for r in ['result', *further])}}};")
    elif form.is_complex:
        result = "complex_tensor "
        body.append(f"return complex_tensor(call.give({expression}));")
    else:
        result, statement = RESULTS[function.result]
        body.append(statement.format(expression))
    listed = ", ".join(p.declaration() for p in parameters[is_method:])
    head = (
        f"{result}{name}({listed}) const {{" if is_method else f"inline {result}{name}({listed}) {{"
    )
    return [head, *(f"    {line}" for line in body), "}"]


def write(folder: Path) -> None:
    functions, forms = read_functions(), read_forms()
    unknown = set(forms) - {function.name for function in functions}
    if unknown:
        raise SystemExit(f"cxx-forms.txt names no C function: {', '.join(sorted(unknown))}")
    methods, layers, free = [], [], []
    for function in functions:
        if not function.can_be_wrapped():
            free.append(f"/* tn_{function.name} is called as in C. */")
            continue
        for form in forms.get(function.name, [Form()]):
            first_kind = parameters_of(function, form)[0].kind
            stem = re.sub("^module_|_new$", "", function.name)
            for name in form.names.replace("*", stem).split(","):
                if first_kind == "Module":
                    layers += definition(function, form, name, True)
                    continue
                space, qualified, name = name.rpartition("::")
                if first_kind in ("tensor", "operand") and not qualified:
                    methods += definition(function, form, name.lstrip("."), True)
                if name.startswith(".") or name.endswith("_"):
                    continue
                lines = definition(function, form, name, False)
                free += [f"namespace {space} {{", *lines, "}"] if space else lines
    (folder / "methods.inc").write_text(NOTICE + "\n".join(methods) + "\n")
    (folder / "layers.inc").write_text(NOTICE + "\n".join(layers) + "\n")
    opening = ["#ifndef TENON_CXX_FUNCTIONS_HPP", "#define TENON_CXX_FUNCTIONS_HPP", ""]
    opening += ["#include <tenon/cxx/complex.hpp>", "", "namespace tn {", ""]
    closing = ["", "} // namespace tn", "", "#endif", ""]
    (folder / "functions.hpp").write_text(NOTICE + "\n".join(opening + free + closing))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    write(Path(sys.argv[1]))
