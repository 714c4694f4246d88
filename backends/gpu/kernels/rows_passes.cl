/* The body of a kernel that summarises each row, and then writes it. It first defines:
 *
 *     chunk                     what a work-item holds
 *     empty_summary()
 *     summarise_chunk(...)      reads a chunk, and gives the summary of the work-item's share
 *     merged(r, x, y)           the summary of two shares
 *     team_summary(r, slots, x) that of the whole team's
 *     write_chunk(...)          given the row's summary */
FUNCTION void run_rows(rows r, const row_memory *buffers, LOCAL number *slots) {
    const uint32_t parts = SPLIT ? r->parts : 1, part = (uint32_t)GROUP_ID % parts;
    const team_member m = join_team(r->team, 0);
    const int64_t row = (int64_t)((uint32_t)GROUP_ID / parts) * (GROUP_SIZE / m.size) + m.line;
    chunk own;
#if SPLIT
    const int64_t first = part * r->part_length;
    const int64_t end = first + r->part_length < r->length ? first + r->part_length : r->length;
    GLOBAL summary *summaries = AS(summary, buffers->of[ROW_SCRATCH]) + row * parts;
    summary total = empty_summary();
    for (int64_t at = first; r->passes & ROW_SUMMARISES && at < end; at += m.size * VALUES)
        total = merged(r, total, summarise_chunk(r, buffers, place_of(r, m, row, at, end), &own));
    for (uint32_t i = m.lane; r->passes == ROW_WRITES && row < r->rows && i < parts; i += m.size)
        total = merged(r, total, summaries[i]);
    total = team_summary(r, slots, total);
    if (r->passes == ROW_SUMMARISES && row < r->rows && m.lane == 0) summaries[part] = total;
    for (int64_t at = first; r->passes & ROW_WRITES && at < end; at += m.size * VALUES) {
        const chunk_place p = place_of(r, m, row, at, end);
        summarise_chunk(r, buffers, p, &own);
        write_chunk(r, buffers, p, &own, total);
    }
#else
    const chunk_place p = place_of(r, m, row, 0, r->length);
    const summary total = team_summary(r, slots, summarise_chunk(r, buffers, p, &own));
    write_chunk(r, buffers, p, &own, total);
#endif
}
