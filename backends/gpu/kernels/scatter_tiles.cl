/* A scatter that combines, where a group owns whole lines. It sorts each tile by its indices, and
 * one work-item then combines all the values for a place, in their order. So it needs no atomics,
 * takes as long for any indices, and gives the same bits in every run. */
#include "index.cl"

typedef uint16_t sort_key;
#include "tile_sort.cl"

KERNEL(scatter_tiles, scatter_tiles_arguments) {
    LOCAL_ARRAY tile_memory tile;
    LOCAL_ARRAY number values[SORT_TILE];
    LOCAL_ARRAY int64_t starts[3][GROUP_SIZE]; /* of each line: source, output and index */
    const int64_t first_line = GROUP_ID * a.tile.lines;
    const int lines = clamp_to(a.lines - first_line, a.tile.lines);
    const int size = (int)a.indices.sizes[0]; /* and the key of a bad index */
    int64_t at[INDEX_OPERANDS];
    locate_operands(&a.walk, 0, first_line + min_int(LOCAL_ID, lines - 1), at);
    starts[0][LOCAL_ID] = at[INDEX_WALKED];
    starts[1][LOCAL_ID] = at[INDEX_INDEXED];
    starts[2][LOCAL_ID] = at[INDEX_FIRST];
    uint32_t bits = 1;
    while (bits < size) bits = 2 * bits + 1;

    const int64_t length = STOPPED_BY_INDEX ? 0 : a.length;
    int64_t start = 0;
    do {
        const int count = clamp_to(length - start, SORT_TILE);
        int line, index;
        clear_tile(&tile);
        BARRIER();
        for (int n = LOCAL_ID; place_in_tile(&a.tile, n, &line, &index); n += GROUP_SIZE) {
            if (line >= lines || index >= count) continue;
            const int slot = line * a.tile.pitch + index;
            const int64_t given =
                AS(int64_t, BUFFER(2))[starts[2][line] + (start + index) * a.index_stride];
            values[slot] =
                load_wide(BUFFER(0), a.dtype, starts[0][line] + (start + index) * a.source_stride);
            const int place = (int)checked_index(&a.indices, 0, given, BUFFER(7));
            tile.keys[slot] = (sort_key)(place < 0 ? size : place);
            tile.origins[slot] = (uint16_t)index;
        }
        BARRIER();
        sort_tile(&tile, &a.tile, bits);
        for (int n = LOCAL_ID; place_in_tile(&a.tile, n, &line, &index); n += GROUP_SIZE) {
            const int first = line * a.tile.pitch, key = tile.keys[first + index];
            if (key >= size || (index > 0 && tile.keys[first + index - 1] == key)) continue;
            const int64_t to = starts[1][line] + key * a.indices.strides[0];
            number result = load_wide(BUFFER(1), a.dtype, to);
            for (; index < count && tile.keys[first + index] == key; index++)
                result =
                    combine(a.op, a.dtype, result, values[first + tile.origins[first + index]]);
            store_wide(BUFFER(1), a.dtype, to, result);
        }
        GLOBAL_BARRIER();
        start += SORT_TILE;
    } while (start < length);
}
