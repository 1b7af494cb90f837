/* From an aligned crop to a template, and from a template to a name.
 *
 * Finding and aligning the face is the caller's job. A crop is grey, row by row, from the hair
 * line to just under the mouth; bitface's docs/microcontroller.md says where the eyes must be. */
#ifndef BITFACE_FACE_H
#define BITFACE_FACE_H

#include "bitface.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef uint8_t bitface_crop[BITFACE_CROP_SIDE * BITFACE_CROP_SIDE];

/* What is made of a crop. It is large, so keep it off a small stack. */
typedef struct {
    int64_t outputs[BITFACE_OUTPUTS]; /* The template. */
    float sketch[BITFACE_SKETCH];     /* What the picture shows, whoever is in it. */
    int16_t pixels[BITFACE_PIXELS];   /* What the network saw. */
} bitface_face;

typedef struct {
    const char *name; /* UTF-8. */
    float typicality, doubt;
    float bar;       /* The score that they need, before their rivals' share is added. */
    float least_bar; /* What they need however poor their rivals are, before the overlap's share. */
    float direction[BITFACE_OUTPUTS];
    float sketch[BITFACE_SKETCH];
} bitface_person;

typedef struct {
    const bitface_person *people;
    size_t count;
} bitface_gallery;

/* In bitface_gallery.c, which `bitface verilog --gallery FILE` writes. */
extern const bitface_gallery bitface_enrolled;

typedef struct {
    const char *name;    /* NULL for a stranger, and for a face that was refused. */
    const char *nearest; /* The likeliest person, even for a stranger. Never act on it. */
    float similarity;    /* The cosine to them. */
    float threshold;     /* What it must reach for their name. */
} bitface_match;

/* Checks the crop, makes its template, and names it. A face that cannot be judged is refused as
 * BITFACE_TOO_DARK, _FLAT, _BLURRED or _UNCLEAR. */
bitface_status bitface_identify(bitface *board, const bitface_gallery *gallery,
                                const bitface_crop crop, bitface_face *face, bitface_match *match);

/* The three steps of that. */
bitface_status bitface_check(const bitface_crop crop);
bitface_status bitface_embed(bitface *board, const bitface_crop crop, bitface_face *face);
bitface_status bitface_name(const bitface_gallery *gallery, const bitface_face *face,
                            bitface_match *match);

#ifdef __cplusplus
}
#endif
#endif
