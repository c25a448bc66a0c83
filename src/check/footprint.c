#include "check/footprint.h"

#define RELAXED memory_order_relaxed
/* An element's word has its marks, and above them the low bits of its first writer's number. */
enum { MARK_BITS = 5, ELEMENT_MARKS = (1 << MARK_BITS) - 1 };

static void empty(Extent *extent) {
  atomic_init(&extent->first, INT64_MAX);
  atomic_init(&extent->last, INT64_MIN);
}

static void widen(Extent *extent, int64_t first, int64_t last) {
  int64_t known = atomic_load_explicit(&extent->first, RELAXED);
  while (first < known && !atomic_compare_exchange_weak(&extent->first, &known, first)) continue;
  known = atomic_load_explicit(&extent->last, RELAXED);
  while (last > known && !atomic_compare_exchange_weak(&extent->last, &known, last)) continue;
}

static void mark_cell(_Atomic uint8_t *cell, unsigned marks) {
  if (marks & ~atomic_load_explicit(cell, RELAXED))
    atomic_fetch_or_explicit(cell, (uint8_t)marks, RELAXED);
}

/* Returns how many cells hold `count` things, at the finest scale that needs at most `limit`. */
static size_t fit(uint64_t count, size_t limit, unsigned *shift) {
  for (*shift = 0; count && (count - 1) >> *shift >= limit;) ++*shift;
  return count ? ((count - 1) >> *shift) + 1 : 0;
}

static size_t map_width(const Footprint *f) { return f->row_length ? f->row_length : f->count; }

static Footprint *make(Footprints *all, const ListedArray *array, size_t access_bytes) {
  WatchedLaunch *launch = all->base.launch;
  const LaunchShape *shape = &launch->request->shape;
  Footprint *f = mem_alloc(1, sizeof *f);
  f->element_bytes = array->label.element_bytes ? array->label.element_bytes : MAX(access_bytes, 1);
  f->count = (array->label.bytes + f->element_bytes - 1) / f->element_bytes;
  const size_t row_length = array->hint < 0 ? 0 : all->base.hints.items[array->hint].row_length;
  f->row_length = row_length && f->count && f->count % row_length == 0 ? row_length : 0;
  all->spent_bytes += f->count * sizeof *f->elements;
  if (all->spent_bytes > launch->spare_bytes ||
      !(f->elements = mem_map((f->count + 1) * sizeof *f->elements)))
    launch->is_starved = true;

  const uint64_t blocks = array->label.space == SPACE_SHARED
                              ? 1
                              : MIN(shape_blocks(shape), INT64_MAX / MAX_BLOCK_THREADS);
  f->band_count = fit(blocks * shape_threads(shape), FOOTPRINT_BANDS, &f->band_shift);
  f->column_count = fit(f->count, FOOTPRINT_COLUMNS, &f->column_shift);
  f->bands = mem_alloc(f->band_count, sizeof(Band));
  f->cells = mem_alloc(f->band_count, footprint_band_cells(f));
  f->map_rows =
      fit(f->row_length ? f->count / f->row_length : 1, FOOTPRINT_MAP_SIDE, &f->map_row_shift);
  f->map_columns = fit(map_width(f), f->row_length ? FOOTPRINT_MAP_SIDE : FOOTPRINT_COLUMNS,
                       &f->map_column_shift);
  f->map = mem_alloc(f->map_rows + 2, f->map_columns + 1);
  f->map_threads = mem_alloc(f->map_rows + 2, sizeof(Extent));

  for (Band *band = f->bands; band < f->bands + f->band_count; band++) {
    empty(&band->threads);
    empty(&band->refused);
    for (size_t kind = 0; kind < COUNT_OF(band->elements); kind++) empty(&band->elements[kind]);
  }
  for (size_t row = 0; row < f->map_rows + 2; row++) empty(&f->map_threads[row]);
  for (size_t kind = 0; kind < COUNT_OF(f->steps); kind++) empty(&f->steps[kind]);
  empty(&f->before);
  empty(&f->after);
  return f;
}

/* NULL for an array that is not drawn. */
static Footprint *footprint_of(Footprints *all, const Access *access) {
  if (!access->array || access->array->label.space == SPACE_LOCAL) return NULL;
  const int index = inspection_find(&all->base, access->array);
  if (index < 0 || all->base.arrays[index].is_hidden) return NULL;
  if (!all->footprints[index]) {
    pthread_mutex_lock(&all->base.launch->lock);
    if (!all->footprints[index])
      all->footprints[index] =
          make(all, &all->base.arrays[index], ptx_bits(access->site->type) / 8);
    pthread_mutex_unlock(&all->base.launch->lock);
  }
  Footprint *f = all->footprints[index];
  return f->elements ? f : NULL;
}

/* The number of the thread in lane 0. */
static int64_t first_thread(const Footprints *all, const Access *access) {
  const uint64_t block = access->array->label.space == SPACE_SHARED ? 0 : access->actor.block;
  return (int64_t)(block * shape_threads(&all->base.launch->request->shape) +
                   (uint64_t)access->actor.warp * WARP_LANES);
}

static void mark_element(_Atomic uint32_t *element, unsigned marks, int64_t thread) {
  const uint32_t writer = (uint32_t)thread << MARK_BITS;
  uint32_t known = atomic_load_explicit(element, RELAXED), next;
  do {
    next = known | marks;
    if (marks & MARK_WRITTEN)
      next |= !(known & MARK_WRITTEN) ? writer : (known ^ writer) >> MARK_BITS ? MARK_CONTESTED : 0;
  } while (next != known && !atomic_compare_exchange_weak(element, &known, next));
}

static void mark_band(Footprint *f, int64_t thread, int64_t index, unsigned marks) {
  const size_t band = (size_t)thread >> f->band_shift, cells = footprint_band_cells(f);
  int64_t column = index >> f->column_shift;
  if (index >= (int64_t)f->count)
    column = (int64_t)f->column_count + ((index - (int64_t)f->count) >> f->column_shift);
  column = MIN(MAX(column, -FOOTPRINT_MARGIN), (int64_t)f->column_count + FOOTPRINT_MARGIN - 1);
  mark_cell(&f->cells[band * cells + (size_t)(column + FOOTPRINT_MARGIN)], marks);
  widen(&f->bands[band].threads, thread, thread);
}

static void note_steps(const Footprints *all, Footprint *f, const Access *access) {
  const uint32_t mask = access->actor.mask, width = all->base.launch->request->shape.block[0];
  EACH_LANE (lane, mask & mask << 1) {
    const int64_t step = (int64_t)(access_offset(access, lane) - access_offset(access, lane - 1));
    if ((access->actor.warp * WARP_LANES + lane) % width)
      widen(&f->steps[access->site->kind], step, step);
  }
}

static void watch_access(void *state, const Access *access) {
  const Site *site = access->site;
  Footprint *f = site->is_speculative ? NULL : footprint_of(state, access);
  if (!f) return;
  note_steps(state, f, access);
  const int64_t lane_0 = first_thread(state, access);
  const unsigned bytes = access->bytes - site->spare_bytes;
  EACH_LANE (lane, access->actor.mask) {
    const int64_t thread = lane_0 + lane;
    const unsigned marks =
        1u << site->kind | (inspection_reads_unset(access, lane) ? MARK_UNSET : 0);
    const size_t offset = access_offset(access, lane) - access->array->start_bytes;
    for (size_t index = offset / f->element_bytes, byte = 0; byte < bytes;
         byte = ++index * f->element_bytes - offset) {
      const size_t width = MIN((index + 1) * f->element_bytes - offset, bytes) - byte;
      if (!(site->used_bytes >> byte & (((uint64_t)1 << width) - 1))) continue;
      mark_element(&f->elements[index], marks, thread);
      mark_band(f, thread, (int64_t)index, marks);
      widen(&f->bands[thread >> f->band_shift].elements[site->kind], (int64_t)index,
            (int64_t)index);
      if (f->row_length)
        widen(&f->map_threads[1 + (index / f->row_length >> f->map_row_shift)], thread, thread);
    }
  }
}

static void watch_mistake(void *state, const Mistake *mistake) {
  Footprint *f = mistake->refused ? footprint_of(state, mistake->refused) : NULL;
  if (!f) return;
  const int64_t size = (int64_t)f->element_bytes, count = (int64_t)f->count,
                width = (int64_t)map_width(f);
  f->refusals += (uint64_t)__builtin_popcount(mistake->actor.mask);
  EACH_LANE (lane, mistake->actor.mask) {
    const int64_t thread = first_thread(state, mistake->refused) + lane,
                  offset = mistake->offsets[lane];
    const int64_t index = offset / size - (offset % size < 0);
    mark_band(f, thread, index, MARK_REFUSED);
    widen(&f->bands[thread >> f->band_shift].refused, index, index);
    if (index < 0 || index >= count) widen(index < 0 ? &f->before : &f->after, index, index);
    if (!width) continue;
    const size_t row = index < 0        ? 0
                       : index >= count ? f->map_rows + 1
                                        : 1 + (size_t)(index / width >> f->map_row_shift);
    const size_t column = (size_t)((index % width + width) % width) >> f->map_column_shift;
    mark_cell(&f->map[row * f->map_columns + column], MARK_REFUSED);
    widen(&f->map_threads[row], thread, thread);
  }
}

static unsigned marks_at(const Footprint *f, size_t index) {
  const unsigned marks = atomic_load_explicit(&f->elements[index], RELAXED) & ELEMENT_MARKS;
  return marks ? marks : MARK_UNTOUCHED;
}

/* Notes that the elements from `first` to `last` have these marks. */
static void select_run(Footprint *f, unsigned marks, int64_t first, int64_t last) {
  static const unsigned MARKS[SELECT_COUNT] = {MARK_READ,  MARK_WRITTEN,   MARK_ATOMIC,
                                               MARK_UNSET, MARK_CONTESTED, MARK_UNTOUCHED};
  for (Selector selector = 0; selector < SELECT_COUNT; selector++) {
    Selection *selection = &f->selections[selector];
    if (!(marks & MARKS[selector])) continue;
    selection->count += (uint64_t)(last - first + 1);
    if (selection->runs.count && VEC_LAST(selection->runs).last == first - 1)
      VEC_LAST(selection->runs).last = last;
    else if (selection->runs.count < FOOTPRINT_RUNS)
      VEC_PUSH(selection->runs, (Extent){first, last});
  }
}

static void summarise(Footprint *f) {
  const size_t width = map_width(f);
  for (size_t index = 0, run = 0, row = 0, column = 0; index < f->count; index++) {
    const unsigned marks = marks_at(f, index);
    mark_cell(
        &f->map[(1 + (row >> f->map_row_shift)) * f->map_columns + (column >> f->map_column_shift)],
        marks);
    if (++column == width) column = 0, row++;
    if (index + 1 < f->count && marks_at(f, index + 1) == marks) continue;
    select_run(f, marks, (int64_t)run, (int64_t)index);
    run = index + 1;
  }
  const Extent *gap = f->selections[SELECT_UNTOUCHED].runs.items;
  if (!gap || f->selections[SELECT_UNTOUCHED].count == f->count) return;
  const size_t edge = (size_t)(gap->first ? gap->first : gap->last), half = FOOTPRINT_SAMPLE / 2;
  f->sample_first = edge < half ? 0 : (edge - half / 2) / half * half;
  f->sample_count = MIN(FOOTPRINT_SAMPLE, f->count - f->sample_first);
  for (size_t i = 0; i < f->sample_count; i++)
    f->sample[i] = (uint8_t)marks_at(f, f->sample_first + i);
}

static void *start(WatchedLaunch *launch) {
  Footprints *all = (Footprints *)inspection_start(launch);
  all->footprints = mem_alloc(launch->array_count + MAX_UNNAMED_ARRAYS, sizeof *all->footprints);
  all->spent_bytes = 0;
  return all;
}

/* A parameter is drawn even if nothing touched it. */
static void finish(void *state, bool is_complete) {
  (void)is_complete;
  Footprints *all = state;
  for (size_t i = 0; i < all->base.array_count; i++) {
    if (!all->footprints[i] && i < all->base.launch->param_count && !all->base.arrays[i].is_hidden)
      all->footprints[i] = make(all, &all->base.arrays[i], 1);
    Footprint *f = all->footprints[i];
    if (!f || !f->elements) continue;
    if (!all->base.launch->wants_order) summarise(f);
    mem_unmap((void *)f->elements, (f->count + 1) * sizeof *f->elements);
    f->elements = NULL;
  }
}

static void clear(Inspection *inspection) {
  Footprints *all = (Footprints *)inspection;
  for (size_t i = 0; i < inspection->array_count; i++) {
    Footprint *f = all->footprints[i];
    if (!f) continue;
    for (Selector selector = 0; selector < SELECT_COUNT; selector++)
      free(f->selections[selector].runs.items);
    void *blocks[] = {f->bands, (void *)f->cells, (void *)f->map, f->map_threads, f};
    for (size_t k = 0; k < COUNT_OF(blocks); k++) free(blocks[k]);
  }
  free((void *)all->footprints);
}

Inspection *footprints_new(void) {
  static const Watcher WATCHER = {
      .start = start, .finish = finish, .access = watch_access, .mistake = watch_mistake};
  Footprints *all = mem_alloc(1, sizeof *all);
  all->base.watcher = &WATCHER;
  all->base.clear = clear;
  return &all->base;
}
