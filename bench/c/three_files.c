/* The floor for a small map output: write, rename and read back a data, an index and a checksum file. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness.h"

enum { FILES = 3 };
static const char *const NAMES[FILES] = {"data", "index", "checksum"};

static void write_file(const char *name, const char *content, long size) {
    int file = open("temporary", O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (file < 0 || write(file, content, size) != size || close(file) || rename("temporary", name)) {
        err(1, "writing %s", name);
    }
}

static void read_file(const char *name, char *content, long size) {
    int file = open(name, O_RDONLY);
    if (file < 0 || read(file, content, size) != size || close(file)) err(1, "reading %s", name);
}

int main(void) {
    for (request run; next_request(&run);) {
        long sizes[FILES], total = 0, repeat = number(&run, "repeat");
        for (int i = 0; i < FILES; i++) total += sizes[i] = number(&run, NAMES[i]);
        char *content = allocate(total, 1);
        if (chdir(setting(&run, "directory"))) err(1, "entering the directory");
        double seconds = 0;
        for (long round = 0; round < repeat; round++) {
            double start = now();
            for (int i = 0; i < FILES; i++) write_file(NAMES[i], content, sizes[i]);
            for (int i = 0; i < FILES; i++) read_file(NAMES[i], content, sizes[i]);
            seconds += now() - start;
            for (int i = 0; i < FILES; i++) {
                if (unlink(NAMES[i])) err(1, "removing %s", NAMES[i]);
            }
        }
        free(content);
        printf("seconds=%.9f\n", seconds / (double)repeat);
    }
    return 0;
}
