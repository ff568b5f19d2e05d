/* A shuffle on the runner's requests, less the calls to cutdeck: host.c makes those in C, and cpp_host.cpp in C++. */
#ifndef JOB_H
#define JOB_H

#include "cutdeck.h"
#include "table.h"
#include "tally.h"

typedef struct {
    cutdeck_dependency dependency;
    cutdeck_task_options task;
    uint32_t maps;
    bool checking;
} job;

/* The loaded case. */
extern job current;

/* Answers requests until standard input ends. */
void serve(void);
/* The first record of a map task; the next task's first ends it. */
size_t first_record(uint32_t map);
/* The batch that starts at record `first`, and stops short of `end`. */
cutdeck_batch batch_at(size_t first, size_t end);

/* Each host defines the rest. `options` are those of the manager, and `load` is the whole request. */
void open_manager(const request *options, const request *load);
void register_shuffle(uint32_t id);
/* Gives the bytes stored. */
uint64_t map_task(uint32_t map);
void reduce_task(uint32_t partition, tally *seen);
void unregister_shuffle(void);

#endif
