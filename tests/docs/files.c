/* The samples of docs/files.md. */
#include "tests/docs/sample.h"

void files(tn_scope *s) {
    need_format(s, "npz");
    need_format(s, "safetensors");
    need_format(s, "pytorch");
    tn_map *layer = tn_map_new(s);
    tn_map_set(s, layer, "fc.bias", FLOATS(s, TN_DIMS(1), 5));
    tn_map_set(s, layer, "fc.weight", FLOATS(s, TN_DIMS(1, 2), 3, 4));
    tn_save_map(s, "model.safetensors", layer, NULL, 0);
    tn_save(s, "x.npy", FLOATS(s, TN_DIMS(2), 1, 2));
#include "files.sample"
    EXPECT(HOLDS(s, x, 1, 2) && HOLDS(s, w, 3, 4));
    tn_map *saved = tn_load_map(s, "checkpoint.npz", NULL, 0);
    EXPECT(tn_map_count(all) > 0 && tn_map_count(saved) == tn_map_count(all));
    for (int i = 0; i < tn_map_count(all); i++)
        EXPECT(tn_equal(s, tn_map_get(s, saved, tn_map_name(all, i)), tn_map_tensor(all, i)));
}

void text_and_csv(tn_scope *s) {
    need_format(s, "text");
    FILE *file = fopen("people.csv", "w");
    EXPECT(file && fputs("name,weight,height\nA,60,1.5\nB,80,1.75\n", file) >= 0 && !fclose(file));
#include "text_and_csv.sample"
    EXPECT(HOLDS(s, sizes, 1.5f, 60, 1.75f, 80));
}
