// The block server and the fetching reader inside a C host, which leaves SIGPIPE at its default.
#include "records.h"

#include <arpa/inet.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/socket.h>

#define LISTEN "spark.cutdeck.server.address", "0"

static struct sockaddr_in address_of(cutdeck_manager *manager) {
    cutdeck_bytes url;
    char text[64];
    unsigned short port;
    OK(manager_server_url, manager, &url);
    snprintf(text, sizeof text, "%.*s", (int)url.len, url.data);
    api->bytes_free(&url);
    CHECK_EQ(sscanf(text, "http://127.0.0.1:%hu", &port), 1);
    return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

// A socket that takes connections on loopback and never answers. `url` gets its URL.
static int silent_server(char url[64]) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(!bind(listener, (struct sockaddr *)&address, size) && !listen(listener, 16));
    CHECK(!getsockname(listener, (struct sockaddr *)&address, &size));
    snprintf(url, 64, "http://127.0.0.1:%u", ntohs(address.sin_port));
    return listener;
}

// Asks for 16 replies of 4 MiB on one connection, and hangs up after 1 KiB.
static void ask_and_hang_up(struct sockaddr_in server, const char *shuffle, const char *token, bool half_close_first) {
    char request[512], reply[1024];
    const uint8_t piece[32] = {[15] = 1, [29] = 0x40};
    int len = snprintf(request, 400, "POST /v1/shuffles/%s/blocks HTTP/1.1\r\ncutdeck-token: %s\r\ncontent-length: 32\r\n\r\n",
                       shuffle, token);
    memcpy(request + len, piece, sizeof piece);
    int client = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(!connect(client, (struct sockaddr *)&server, sizeof server));
    for (int i = 0; i < 16; i++) CHECK_EQ(send(client, request, len + sizeof piece, MSG_NOSIGNAL), len + sizeof piece);
    // After this, the reset makes the server's very next write raise SIGPIPE.
    if (half_close_first) shutdown(client, SHUT_WR);
    CHECK_EQ(recv(client, reply, sizeof reply, MSG_WAITALL), sizeof reply);
    CHECK(!memcmp(reply, "HTTP/1.1 200", 12));
    close(client);
}

static void a_client_that_hangs_up_does_not_kill_the_host(void) {
    cutdeck_manager *server = NEW_MANAGER(LISTEN, "spark.cutdeck.codec", "none"), *client = NEW_MANAGER(NULL);
    cutdeck_dependency dependency = bytes_dependency(1, 8, 96);
    cutdeck_bytes handle;
    records map = random_records(&dependency, scaled(42000, 2000), 1);
    OK(register_shuffle, client, 0, 1, &dependency, &handle);
    cutdeck_writer *writer;
    OK(get_writer, server, &handle, 0, 0, NULL, &writer);
    write_all(writer, &map, &dependency);
    commit_map(client, writer);

    char shuffle[40] = "", token[33];
    for (size_t at = 0; at < 16; at++) sprintf(token + 2 * at, "%02x", handle.data[handle.len - 20 + at]);
    DIR *directory = opendir(scratch);
    for (struct dirent *entry; (entry = readdir(directory));) sscanf(entry->d_name, "cutdeck-%34s", shuffle);
    closedir(directory);
    for (size_t round = 0; round < scaled(20, 2); round++) ask_and_hang_up(address_of(server), shuffle, token, round % 2);
    CHECK_SAME(read_partitions(client, &handle, 0, 1, NULL), expected_read(&map, 1, 0, 1));

    struct sigaction action;
    sigset_t blocked;
    CHECK(!sigaction(SIGPIPE, NULL, &action) && action.sa_handler == SIG_DFL);
    CHECK(!sigprocmask(SIG_BLOCK, NULL, &blocked) && !sigismember(&blocked, SIGPIPE));
    free_records(&map);
    end_shuffle(client, &handle);
    api->manager_free(server);
}

static void wake(void *semaphore) { sem_post(semaphore); }

static void pushed_blocks_reach_a_reader_with_a_waker(void) {
    cutdeck_manager *merger = NEW_MANAGER(LISTEN), *driver = NEW_MANAGER(NULL);
    cutdeck_dependency dependency = bytes_dependency(1, 8, 8);
    cutdeck_bytes url, handle;
    OK(manager_server_url, driver, &url);
    CHECK_EQ(url.len, 0);
    api->bytes_free(&url);
    FAILS(CUTDECK_INVALID_ARGUMENT, "expected http://", set_mergers, driver, "nonsense", CUTDECK_NUL_TERMINATED);
    OK(manager_server_url, merger, &url);
    OK(set_mergers, driver, (const char *)url.data, url.len);
    api->bytes_free(&url);
    OK(register_shuffle, driver, 0, 2, &dependency, &handle);
    records maps[] = {random_records(&dependency, 500, 1), random_records(&dependency, 500, 2)}, found = {0};
    for (uint32_t map = 0; map < 2; map++) run_map(driver, &handle, map, &maps[map], &dependency, NULL);
    uint32_t merged;
    OK(finalize_merge, driver, &handle, &merged);
    CHECK_EQ(merged, 1);

    sem_t woken;
    cutdeck_reader *reader;
    uint64_t figures[CUTDECK_FIGURE_COUNT];
    SIZED(cutdeck_batch, batch);
    sem_init(&woken, 0, 0);
    OK(open_reader, driver, &handle, 0, CUTDECK_ALL_MAPS, 0, 1, NULL, &reader);
    FAILS(CUTDECK_INVALID_ARGUMENT, "waker is NULL", reader_set_waker, reader, NULL, NULL);
    OK(reader_set_waker, reader, wake, &woken);
    for (int32_t status; (status = OK(reader_next, reader, &batch)) != CUTDECK_DONE;) {
        if (status == CUTDECK_WOULD_BLOCK) sem_wait(&woken);
        else add_batch(&found, &batch);
    }
    OK(reader_figures, reader, figures, COUNT_OF(figures));
    CHECK_EQ(figures[CUTDECK_FIGURE_MERGED_BLOCKS_READ], 1);
    api->reader_free(reader);
    CHECK_SAME(found, expected_read(maps, 2, 0, 1));
    for (uint32_t map = 0; map < 2; map++) free_records(&maps[map]);
    end_shuffle(driver, &handle);
    api->manager_free(merger);
}

static void a_failure_wakes_a_reader_but_never_one_that_was_freed(void) {
    char url[64];
    int listener = silent_server(url);
    cutdeck_manager *worker = NEW_MANAGER("spark.cutdeck.server.url", url);
    cutdeck_manager *driver = NEW_MANAGER("spark.shuffle.io.maxRetries", "0");
    cutdeck_dependency dependency = bytes_dependency(1, 8, 8);
    cutdeck_bytes handle;
    cutdeck_writer *writer;
    records map = random_records(&dependency, 10, 1);
    OK(register_shuffle, driver, 3, 1, &dependency, &handle);
    OK(get_writer, worker, &handle, 0, 5, NULL, &writer);
    write_all(writer, &map, &dependency);
    commit_map(driver, writer);

    sem_t woken[2];
    cutdeck_reader *readers[2];
    SIZED(cutdeck_batch, batch);
    for (int i = 0; i < 2; i++) {
        sem_init(&woken[i], 0, 0);
        OK(open_reader, driver, &handle, 0, 1, 0, 1, NULL, &readers[i]);
        OK(reader_set_waker, readers[i], wake, &woken[i]);
        CHECK_EQ(OK(reader_next, readers[i], &batch), CUTDECK_WOULD_BLOCK);
    }
    api->reader_free(readers[0]);
    int before, after;
    sem_getvalue(&woken[0], &before);
    close(listener);
    sem_wait(&woken[1]);
    CHECK_EQ(TRY(reader_next, readers[1], &batch), CUTDECK_FETCH_FAILED);
    cutdeck_error *error = take_error();
    SIZED(cutdeck_failed_block, block);
    CHECK_EQ(api->error_block(error, &block), CUTDECK_OK);
    CHECK(block.location_len == strlen(url) && !memcmp(block.location, url, strlen(url)));
    CHECK(block.shuffle_id == 3 && block.map_id == 5);
    api->error_free(error);
    api->reader_free(readers[1]);
    free_records(&map);
    OK(unregister_shuffle, driver, &handle);
    CHECK_EQ(files_under(scratch), 0);
    api->bytes_free(&handle);
    api->manager_free(driver);
    api->manager_free(worker);
    sem_getvalue(&woken[0], &after);
    CHECK_EQ(after, before);
}

int main(int argc, char **argv) {
    signal(SIGPIPE, SIG_DFL);
    start_host(argc, argv);
    RUN(a_client_that_hangs_up_does_not_kill_the_host);
    RUN(pushed_blocks_reach_a_reader_with_a_waker);
    RUN(a_failure_wakes_a_reader_but_never_one_that_was_freed);
}
