/* bitface's docs/naming.md explains the rule, and its words. */
#include "bitface_face.h"

#include <math.h>
#include <stdlib.h>

#include "bitface_face_tables.h"

static const bitface_match nobody = {NULL, NULL, 0, INFINITY};

/* The sums of some grey levels and of their squares, which are exact. */
typedef struct {
    int64_t count, sum, squares;
} moments;

static void include(moments *of, int32_t grey)
{
    of->count++;
    of->sum += grey;
    of->squares += grey * grey;
}

static float mean(const moments *of)
{
    return (float)of->sum / (float)of->count;
}

static float deviation(const moments *of)
{
    const double count = (double)of->count;
    return (float)(sqrt((double)(of->count * of->squares - of->sum * of->sum)) / count);
}

/* Checking a crop, from the eyebrows to the mouth */

typedef struct {
    float real, imaginary;
} phasor;

static int checked_grey(const bitface_crop crop, int row, int column)
{
    return crop[(CHECKED_TOP + row) * BITFACE_CROP_SIDE + CHECKED_LEFT + column];
}

/* One term of the Fourier transform of `values`, once they are tapered. */
static phasor wave_in(const phasor values[CHECKED_SIDE], int cycles)
{
    phasor wave = {0, 0};
    for (int i = 0; i < CHECKED_SIDE; i++) {
        const int angle = cycles * i % CHECKED_SIDE;
        const float x = values[i].real * taper[i], y = values[i].imaginary * taper[i];
        wave.real += x * cosine[angle] + y * sine[angle];
        wave.imaginary += y * cosine[angle] - x * sine[angle];
    }
    return wave;
}

/* The amplitude of the features over that of the shape, once the grain's power is taken off. */
static float sharpness(const bitface_crop crop, float brightness)
{
    float power[NO_BAND + 1] = {0};
    for (int across = 0; across < CHECKED_SIDE / 2; across++) {
        phasor line[CHECKED_SIDE], rows[CHECKED_SIDE];
        for (int row = 0; row < CHECKED_SIDE; row++) {
            for (int column = 0; column < CHECKED_SIDE; column++)
                line[column] = (phasor){(float)checked_grey(crop, row, column) - brightness, 0};
            rows[row] = wave_in(line, across);
        }
        const float copies = across ? 2.0f : 1.0f; /* The spectrum's other half mirrors this. */
        for (int down = 0; down < CHECKED_SIDE; down++) {
            const phasor wave = wave_in(rows, down);
            power[band_of[down][across]] +=
                copies * (wave.real * wave.real + wave.imaginary * wave.imaginary);
        }
    }
    for (int band = 0; band < NO_BAND; band++)
        power[band] = power[band] / band_size[band] + 1e-9f;
    const float noise = fminf(GRAIN_MARGIN * power[GRAIN_BAND], MOST_GRAIN * power[SHAPE_BAND]);
    return sqrtf(fmaxf(power[FEATURES_BAND] - noise, 0) / power[SHAPE_BAND]);
}

bitface_status bitface_check(const bitface_crop crop)
{
    moments grey = {0, 0, 0};
    for (int row = 0; row < CHECKED_SIDE; row++)
        for (int column = 0; column < CHECKED_SIDE; column++)
            include(&grey, checked_grey(crop, row, column));
    if (mean(&grey) < DARKEST)
        return BITFACE_TOO_DARK;
    if (deviation(&grey) < FLATTEST)
        return BITFACE_TOO_FLAT;
    return sharpness(crop, mean(&grey)) < SOFTEST ? BITFACE_TOO_BLURRED : BITFACE_OK;
}

/* The sketch */

static float dot(const float *one, const float *other, size_t count)
{
    float product = 0;
    for (size_t i = 0; i < count; i++)
        product += one[i] * other[i];
    return product;
}

/* Returns the length that `vector` had. */
static float make_unit(float *vector, size_t count)
{
    const float length = sqrtf(dot(vector, vector, count));
    for (size_t i = 0; i < count; i++)
        vector[i] /= fmaxf(length, 1e-30f);
    return length;
}

#if SKETCHER
/* With a mean of 0 and a length of 1. `blocks` must be 0 at first. */
static void draw_blocks(const bitface_crop crop, float blocks[BLOCKS])
{
    float total = 0;
    for (int row = 0; row < CHECKED_SIDE; row++)
        for (int column = 0; column < CHECKED_SIDE; column++) {
            const int folded = column < CHECKED_SIDE / 2 ? column : CHECKED_SIDE - 1 - column;
            const float grey = (float)checked_grey(crop, row, column);
            blocks[row / BLOCK * COLUMNS + folded / BLOCK] += grey;
            total += grey;
        }
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] -= total / BLOCKS;
    make_unit(blocks, BLOCKS);
}

/* Of the mean size of the second differences between pixels that lie so far apart. */
static float log_roughness(const bitface_crop crop, int down, int across)
{
    moments bends = {0, 0, 0};
    for (int row = down; row < CHECKED_SIDE - down; row++)
        for (int column = across; column < CHECKED_SIDE - across; column++) {
            const int before = checked_grey(crop, row - down, column - across);
            const int after = checked_grey(crop, row + down, column + across);
            include(&bends, abs(before - 2 * checked_grey(crop, row, column) + after));
        }
    return logf(mean(&bends) + SMOOTHEST);
}
#endif

static void draw_sketch(const bitface_crop crop, float sketch[BITFACE_SKETCH])
{
    for (int i = 0; i < BITFACE_SKETCH; i++)
        sketch[i] = 0;
#if SKETCHER
    float traits[BITFACE_SKETCH] = {0};
    draw_blocks(crop, traits);
    for (int i = 0; i < REACHES; i++) {
        traits[BLOCKS + i] = log_roughness(crop, 0, reaches[i]);
        traits[BLOCKS + REACHES + i] = log_roughness(crop, reaches[i], 0);
    }
    for (int axis = 0; axis < BITFACE_SKETCH; axis++)
        for (int i = 0; i < BITFACE_SKETCH; i++)
            sketch[axis] += axes[axis][i] * (traits[i] - mean_face[i]);
    make_unit(sketch, BITFACE_SKETCH);
#else
    (void)crop;
#endif
}

/* The template */

static int32_t rounded(int32_t weighted)
{
    return (weighted + ((int32_t)1 << (WEIGHT_BITS - 1))) >> WEIGHT_BITS;
}

/* A pixel of the model's window. As in Pillow, the rows are resampled and rounded first. */
static int16_t resampled(const bitface_crop crop, int row, int column)
{
    int32_t down = 0;
    for (int y = 0; y < TAPS; y++) {
        const uint8_t *line = &crop[(first_row[row] + y) * BITFACE_CROP_SIDE];
        int32_t across = 0;
        for (int x = 0; x < TAPS; x++)
            across += line[first_column[column] + x] * column_weights[column][x];
        down += rounded(across) * row_weights[row][y];
    }
    return (int16_t)rounded(down);
}

/* The core itself mirrors the picture for every second pass. */
bitface_status bitface_embed(bitface *board, const bitface_crop crop, bitface_face *face)
{
    moments grey = {0, 0, 0};
    for (int i = 0; i < BITFACE_PIXELS; i++) {
        face->pixels[i] = resampled(crop, i / WINDOW_SIDE, i % WINDOW_SIDE);
        include(&grey, face->pixels[i]);
    }
    const float middle = mean(&grey), spread = fmaxf(deviation(&grey), 1);
    for (int i = 0; i < BITFACE_PIXELS; i++)
        face->pixels[i] = bitface_quantise((face->pixels[i] - middle) / spread);
    draw_sketch(crop, face->sketch);
    return bitface_run(board, face->pixels, face->outputs);
}

/* The name */

typedef struct {
    float cosine;
    size_t index;
} neighbour;

/* Keeps the `room` highest cosines in falling order. The indexes must be offered from 0 up. */
static void offer(neighbour *nearest, size_t room, neighbour next)
{
    size_t at = next.index < room ? next.index : room;
    for (; at > 0 && nearest[at - 1].cosine < next.cosine; at--)
        if (at < room)
            nearest[at] = nearest[at - 1];
    if (at < room)
        nearest[at] = next;
}

static float typicality_of(const float *direction)
{
#if COHORT
    neighbour nearest[NEAREST_CENTRES];
    for (size_t centre = 0; centre < COHORT; centre++) {
        float product = 0;
        for (size_t i = 0; i < BITFACE_OUTPUTS; i++)
            product += direction[i] * centres[centre][i];
        offer(nearest, NEAREST_CENTRES, (neighbour){product / centre_lengths[centre], centre});
    }
    float sum = 0;
    for (size_t i = 0; i < NEAREST_CENTRES; i++)
        sum += nearest[i].cosine;
    return sum / NEAREST_CENTRES;
#else
    (void)direction;
    return 0;
#endif
}

/* Gives the template's direction, and returns its confidence. */
static float split(const int64_t *outputs, float *direction)
{
    for (size_t i = 0; i < BITFACE_OUTPUTS; i++)
        direction[i] = (float)outputs[i] * (float)BITFACE_OUTPUT_UNIT;
    return make_unit(direction, BITFACE_OUTPUTS) / sqrtf(BITFACE_OUTPUTS);
}

/* Returns how many people are on it. */
static size_t make_shortlist(const bitface_gallery *gallery, const float *direction,
                             neighbour shortlist[SHORTLIST])
{
    for (size_t person = 0; person < gallery->count; person++) {
        const float product = dot(direction, gallery->people[person].direction, BITFACE_OUTPUTS);
        offer(shortlist, SHORTLIST, (neighbour){fminf(fmaxf(product, -1), 1), person});
    }
    return gallery->count < SHORTLIST ? gallery->count : SHORTLIST;
}

bitface_status bitface_name(const bitface_gallery *gallery, const bitface_face *face,
                            bitface_match *match)
{
    float direction[BITFACE_OUTPUTS];
    const float confidence = split(face->outputs, direction);
    *match = nobody;
    if (confidence < CONFIDENCE_TO_NAME)
        return BITFACE_TOO_UNCLEAR;
    if (gallery->count == 0)
        return BITFACE_OK;

    neighbour shortlist[SHORTLIST];
    float scores[SHORTLIST] = {0};
    const size_t listed = make_shortlist(gallery, direction, shortlist);
    const float typicality = typicality_of(direction);
    size_t best = 0;
    for (size_t i = 0; i < listed; i++) {
        const bitface_person *person = &gallery->people[shortlist[i].index];
        scores[i] = shortlist[i].cosine - (typicality + person->typicality) / 2;
        if (scores[i] > scores[best])
            best = i;
    }

    float rivals = 0, second = -INFINITY;
    for (size_t i = 0; i < listed; i++)
        if (i != best) {
            rivals += scores[i];
            second = fmaxf(second, scores[i]);
        }

    const bitface_person *person = &gallery->people[shortlist[best].index];
    const float ordinary = ORDINARY_CONFIDENCE;
    const float doubt = confidence < ordinary ? 1 - confidence / ordinary : 0;
    const float sure = scores[best] - DOUBT_WEIGHT * sqrtf(doubt * person->doubt);
    const float overlap = fmaxf(dot(face->sketch, person->sketch, BITFACE_SKETCH), 0);
    const float alone = person->least_bar + OVERLAP_SHARE * overlap;
    const float needed = fmaxf(person->bar + RIVALS_SHARE * rivals, alone);
    const float margin = fminf(sure - needed, scores[best] - second - TIE);
    match->nearest = person->name;
    match->similarity = shortlist[best].cosine;
    match->threshold = fmaxf(match->similarity - margin, LEAST_SIMILARITY);
    match->name = match->similarity >= match->threshold ? person->name : NULL;
    return BITFACE_OK;
}

bitface_status bitface_identify(bitface *board, const bitface_gallery *gallery,
                                const bitface_crop crop, bitface_face *face, bitface_match *match)
{
    bitface_status status = bitface_check(crop);
    *match = nobody;
    if (status == BITFACE_OK)
        status = bitface_embed(board, crop, face);
    return status == BITFACE_OK ? bitface_name(gallery, face, match) : status;
}
