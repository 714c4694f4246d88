/* From TorchScript's calls to the table of ATen operators. */
#include "plugins/pytorch/ops/ops.h"
#include "plugins/pytorch/script/script.h"

/* "torch.add" and "ops.aten.add" are "add", and "ops.prim.dtype" is "prim::dtype". */
static const char *table_name(import_arena *arena, const char *name) {
    const char *plain = after(name, after(name, "torch.") ? "torch." : "ops.aten.");
    const char *space = after(name, "ops."), *dot = space ? strchr(space, '.') : NULL;
    if (plain || !dot) return plain ? plain : name;
    size_t size = strlen(space) + 2;
    char *joined = arena_allocate(arena, size, 1);
    if (joined) snprintf(joined, size, "%.*s::%s", (int)(dot - space), space, dot + 1);
    return joined ? joined : "";
}

static bool is_known(const script *file, const char *name) {
    return aten_knows(file->program.table, name) || script_is_builtin(name);
}

typedef struct survey {
    script *file;
    name_table missing;
    int room;
} survey;

static void find_missing(survey *v, const syntax *node, int depth) {
    for (; node && depth < 1000; node = node->next) {
        const aten_value *callee = node->kind == SYNTAX_CALL ? node->first->value : NULL;
        if (callee && callee->kind == ATEN_NAME && !after(callee->text, "__torch__.")) {
            const char *name = table_name(&v->file->program.importer.arena, callee->text);
            if (!is_known(v->file, name) && v->missing.count < v->room)
                names_add(&v->missing, callee->text);
        }
        find_missing(v, node->first, depth + 1);
        find_missing(v, node->second, depth + 1);
        find_missing(v, node->third, depth + 1);
    }
}

/* Names the operator that was met, and then all others in the source that are missing. */
static void refuse_operators(script *file, const char *met) {
    aten_importer *importer = &file->program.importer;
    survey v = {file, .room = 1024};
    if (!names_init(&importer->arena, &v.missing, (size_t)v.room)) return;
    names_add(&v.missing, met);
    for (int i = 0; i < file->names.count; i++) find_missing(&v, file->definitions[i]->second, 0);
    program_refuse_operators(importer->s, &v.missing);
}

/* Keeps the results' number, dtypes and ranks. */
static void take_hint(script *file, const syntax *call, aten_value *result) {
    int count = result->kind == ATEN_LIST ? result->count : 1;
    script_hint *hint = arena_allocate(&file->arena, 1, sizeof *hint);
    aten_promise *promises = arena_allocate(&file->arena, (size_t)count + 1, sizeof *promises);
    if (!hint || !promises) return;
    for (int i = 0; i < count; i++) {
        const aten_cell *cell = result->kind == ATEN_LIST ? result->items[i]->cell : result->cell;
        if (!cell) continue;
        promises[i].dtype = cell->is_complex ? TN_DTYPE_DEFAULT : tn_dtype_of(cell->tensor);
        promises[i].sizes = unknown_shape(tn_ndim(cell->tensor) - cell->is_complex);
    }
    const aten_call *maker = result->cell ? result->cell->maker : NULL;
    for (int dim = 0; maker && dim < tn_ndim(maker->x); dim++)
        promises->unit_dims |= (uint32_t)(tn_size(maker->x, dim) == 1) << dim;
    *hint = (script_hint){call, promises, count, NULL};
    *file->next_hint = hint;
    file->next_hint = &hint->next;
}

/* A trace saves a Python number as a constant of rank 0. As the second operand of these four,
 * PyTorch's executor takes it for a number again, which then does not decide the result's dtype. */
static bool takes_saved_number(const syntax *call, const aten_request *request) {
    const syntax *second = call->second ? call->second->next : NULL;
    if (!second || second->kind != SYNTAX_ATTRIBUTE || !second->first->text ||
        strcmp(second->first->text, "CONSTANTS") != 0 ||
        position_among(request->name, "add sub mul div") < 0 ||
        strcmp(request->arguments[request->argument_count - 1].name, "rounding_mode") == 0)
        return false;
    const aten_cell *cell = request->arguments[1].value->cell;
    return cell && tn_ndim(cell->tensor) == 0 && !tn_is_symbolic(cell->tensor);
}

aten_value *script_operator(script *file, const syntax *call, const char *name,
                            aten_argument *arguments, int count, int wanted) {
    aten_importer *importer = &file->program.importer;
    aten_request request = {table_name(&importer->arena, name), arguments, count, NULL, wanted};
    aten_value *result = script_builtin(file, request.name, arguments, count);
    if (result) return result;
    if (!aten_knows(importer->table, request.name)) refuse_operators(file, name);
    if (takes_saved_number(call, &request))
        arguments[1].value = aten_number(importer, arguments[1].value->cell->tensor);

    /* A hint holds only while the calls come in the same order. */
    const script_hint *hint = file->takes_hints ? NULL : *file->next_hint;
    if (hint && hint->call == call && hint->count) {
        request.promises = hint->promises;
        request.result_count = hint->count;
    }
    if (hint && hint->call == call) file->next_hint = &(*file->next_hint)->next;

    char label[256];
    snprintf(label, sizeof label, "%s%s%s", file->label, *file->label ? "/" : "", request.name);
    tn_label_nodes(importer->s, label);
    result = aten_invoke(importer, &request);
    if (file->takes_hints && !file->branch_depth) take_hint(file, call, result);
    return result;
}

aten_value *script_apply(script *file, const char *name, aten_value *a, aten_value *b) {
    aten_argument arguments[] = {{"", false, a}, {"", false, b}};
    return aten_invoke(&file->program.importer,
                       &(aten_request){name, arguments, b ? 2 : 1, NULL, 0});
}
