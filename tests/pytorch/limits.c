/* Files that PyTorch never wrote: each gets a refusal that names the cause or the limit. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/pytorch/pack.h"
#include "tests/tap.h"

/* `unit` is repeated in the place of the one %s of `text`. */
typedef struct bad_file {
    const char *what;
    const char *text;
    const char *unit;
    size_t repeats;
    tn_status status;
    const char *words;
} bad_file;

static void check(const char *format, const char *before, bad_file file, bool deflates) {
    size_t length = strlen(file.unit),
           size = strlen(before) + strlen(file.text) + length * file.repeats;
    char *text = malloc(size + 1), *next = text;
    const char *gap = strstr(file.text, "%s");
    next += sprintf(next, "%s%.*s", before, gap ? (int)(gap - file.text) : (int)strlen(file.text),
                    file.text);
    for (size_t i = 0; i < file.repeats; i++, next += length) memcpy(next, file.unit, length);
    next += sprintf(next, "%s", gap ? gap + 2 : "");
    tn_scope *s = tn_scope_new(NULL);
    tn_graph *graph = load_packed(s, format, text, (size_t)(next - text), deflates);
    tn_tensor *x = tn_ones(s, TN_F32, TN_DIMS(2)), *y;
    if (strcmp(format, "pt2") == 0) tn_plan_run(s, tn_plan_new(s, graph, NULL), &x, 1, &y, 1);
    if (file.status == TN_OK)
        tap_succeeded(s, "%s loads", file.what);
    else
        tap_failed(s, file.status, file.words, "%s is refused", file.what);
    tn_scope_free(s);
    free(text);
}

#define MODULE                                                                                     \
    "data.pkl\n\x80\x02"                                                                           \
    "c__torch__\nM\n)\x81}b." PACK_BETWEEN
#define SOURCE                                                                                     \
    "constants.pkl\n\x80\x02)." PACK_BETWEEN "code/__torch__.py\n"                                 \
    "class M(Module):\n  def forward(self: __torch__.M, x: Tensor) -> Tensor:\n"

static const bad_file scripts[] = {
    {"the plainest script", "    return torch.relu(x)\n", "", 0, TN_OK, ""},
    {"an expression nested 100,000 deep", "    return %sx\n", "(", 100000, TN_ERROR_FORMAT,
     "over 200 deep"},
    {"a chain of 100,000 attributes", "    return x%s\n", ".a", 100000, TN_ERROR_FORMAT,
     "over 500 deep"},
    {"endless recursion", "    return (self).forward(x, )\n", "", 0, TN_ERROR_FORMAT,
     "over 500 deep"},
    {"an endless loop", "    while True:\n      pass\n    return x\n", "", 0, TN_ERROR_FORMAT,
     "steps to unroll"},
    {"a list that doubles for ever", "    a = [1]\n    while True:\n      a = torch.add(a, a)\n",
     "", 0, TN_ERROR_FORMAT, "over"},
    {"a list that holds itself", "    a = [x]\n    _0 = torch.append(a, a)\n    return a\n", "", 0,
     TN_ERROR_FORMAT, "nest over 64 deep"},
    {"a view of 2,000 views", "%s    return x\n", "    x = torch.detach(x)\n", 2000,
     TN_ERROR_FORMAT, "over 1000 deep"},
    {"a split into a billion pieces",
     "    return torch.tensor_split(torch.zeros([2]), 1000000000)\n", "", 0, TN_ERROR_UNSUPPORTED,
     "over 65536 pieces"},
    {"an argument that is not read", "    return torch.relu(x, leak=1)\n", "", 0,
     TN_ERROR_UNSUPPORTED, "'leak'"},
    {"a call of Python", "    return os.system(\"true\")\n", "", 0, TN_ERROR_FORMAT,
     "this name has no value: os"},
    {"an operator that does more than compute", "    return torch.save(x, \"f\")\n", "", 0,
     TN_ERROR_UNSUPPORTED, "not supported: torch.save"},
    {"a string without an end", "    return \"%s", "a", 10, TN_ERROR_FORMAT,
     "line 3: a string does not end"},
};

#define META                                                                                       \
    "{\"dtype\":7,\"layout\":7,\"sizes\":[{\"as_int\":2}],\"strides\":[{\"as_int\":1}],\"storage_" \
    "offset\":{\"as_int\":0}}"
#define TENSOR(name) "{\"as_tensor\":{\"name\":\"" name "\"}}"
#define CONFIG                                                                                     \
    "data/weights/model_weights_config.json\n{\"config\":{}}" PACK_BETWEEN "models/model.json\n"
#define CALL                                                                                       \
    "\"module_call_graph\":[{\"signature\":{\"forward_arg_names\":[\"x\"],\"in_spec\":"            \
    "\"[1,{\\\"children_spec\\\":[{\\\"children_spec\\\":[{}]}]}]\"}}]"
#define RELU(arguments) GUARDED_RELU("True", arguments)
#define GUARDED_RELU(guard, arguments)                                                             \
    "{\"schema_version\":{\"major\":8},\"guards_code\":[\"" guard "\"],\"graph_module\":{" CALL    \
    ",\"signature\":{"                                                                             \
    "\"input_specs\":[{\"user_input\":{\"arg\":" TENSOR(                                           \
        "x") "}}],\"output_specs\":[{\"user_output\":{}}]},"                                       \
             "\"graph\":{\"inputs\":[" TENSOR("x") "],\"outputs\":[" TENSOR(                       \
                 "y") "],"                                                                         \
                      "\"tensor_values\":{\"x\":" META ",\"y\":" META "},\"nodes\":[{"             \
                      "\"target\":\"torch.ops.aten.relu.default\",\"outputs\":[" TENSOR(           \
                          "y") "],\"inputs\":[" arguments "]}]}}}"
#define SELF(name) "{\"name\":\"self\",\"kind\":1,\"arg\":" TENSOR(name) "}"

#define GUARD(guard) CONFIG GUARDED_RELU(guard, SELF("x"))

/* x has two elements. The values are those that Python gives. */
static const bad_file guards[] = {
    {"a true guard of each operator",
     GUARD("-L['x'].size()[0]**2 == -4 and 2**3**2 == 512 and 9 - 3 - 2*2 == 2 and -7 // 2 == -4 "
           "and -7 % 3 == 2 and 7 / 2 > 3.4 and 6 & 3 | 8 ^ 1 == 11 and not 1 >= 2 and "
           "(1 <= 0 or 1 != 2) and 1.0e-3 < 1"),
     "", 0, TN_OK, ""},
    {"a true guard of each function",
     GUARD("max(1, 3, 2) + min(4, 5) + abs(-2) == 9 and math.floor(-2.5) + math.ceil(2.5) == 0 and "
           "math.trunc(-2.5) + round(2.5) == 0 and math.sqrt(9) * math.log2(4) == 6 and "
           "torch.sym_float(3) < math.inf"),
     "", 0, TN_OK, ""},
    {"a false guard", GUARD("L['x'].size()[0] > 2"), "", 0, TN_ERROR_ARGUMENT,
     "only for inputs with L['x']"},
    {"a guard that calls Python", GUARD("__import__('os')"), "", 0, TN_ERROR_FORMAT,
     "the name '__import__'"},
    {"a guard on no input", GUARD("L['y'].size()[0] == 2"), "", 0, TN_ERROR_FORMAT,
     "the input 'y'"},
    {"a guard on no dimension", GUARD("L['x'].size()[1] == 2"), "", 0, TN_ERROR_FORMAT,
     "the dimension '1'"},
    {"a chain of comparisons", GUARD("3 > 2 > 1"), "", 0, TN_ERROR_FORMAT,
     "'> 1' is not understood"},
    {"a guard nested 100,000 deep", GUARD("%s1"), "(", 100000, TN_ERROR_FORMAT, "over 256 deep"},
};

static const bad_file exports[] = {
    {"the plainest exported program", CONFIG RELU(SELF("x")), "", 0, TN_OK, ""},
    {"a node that reads its own result", CONFIG RELU(SELF("y")), "", 0, TN_ERROR_FORMAT,
     "no earlier node gives 'y'"},
    {"a node without its operand", CONFIG RELU(""), "", 0, TN_ERROR_FORMAT, "'self' is missing"},
    {"a node with an unknown argument",
     CONFIG RELU(SELF("x") ",{\"name\":\"leak\",\"kind\":1,\"arg\":{\"as_int\":1}}"), "", 0,
     TN_ERROR_UNSUPPORTED, "'leak'"},
    {"a node with a note on its source",
     CONFIG RELU("{\"metadata\": {\"a\": \"\\\"}\\\\\", \"b\": \"{\"},"
                 "\"name\":\"self\",\"kind\":1,\"arg\":" TENSOR("x") "}"),
     "", 0, TN_OK, ""},
    {"JSON nested 100,000 deep", CONFIG "%s", "[", 100000, TN_ERROR_FORMAT,
     "maximum parsing depth"},
    {"another major version", CONFIG "{\"schema_version\":{\"major\":9}}", "", 0,
     TN_ERROR_UNSUPPORTED, "version 9"},
    {"a file of PyTorch 2.7", "serialized_exported_program.json\n{}", "", 0, TN_ERROR_UNSUPPORTED,
     "before 2.9"},
    {"a file of PyTorch 2.8", "models/model.json\n{}" PACK_BETWEEN "data/weights/model.pt\n", "", 0,
     TN_ERROR_UNSUPPORTED, "before 2.9"},
    {"a package of compiled code", "data/aotinductor/model/a.so\n", "", 0, TN_ERROR_UNSUPPORTED,
     "AOTInductor"},
};

int main(void) {
    for (size_t i = 0; i < sizeof scripts / sizeof *scripts; i++)
        check("torchscript", MODULE SOURCE, scripts[i], false);
    check("torchscript", "",
          (bad_file){"a module that holds itself",
                     "data.pkl\n\x80\x02"
                     "c__torch__\nM\n)\x81q\x01}U\x01"
                     "ah\x01sb." PACK_BETWEEN SOURCE "    return x\n",
                     "", 0, TN_ERROR_FORMAT, "nest over 64 deep"},
          false);
    for (size_t i = 0; i < sizeof exports / sizeof *exports; i++)
        check("pt2", "", exports[i], false);
    for (size_t i = 0; i < sizeof guards / sizeof *guards; i++) check("pt2", "", guards[i], false);
    bad_file bomb = {"a zip bomb", CONFIG "%s",     "                ",
                     5 << 19,      TN_ERROR_FORMAT, "unpacks to more than the limit"};
    check("pt2", "", bomb, true);
    return tap_done();
}
