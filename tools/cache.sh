# Shared by the scripts in this folder, which install things outside the work tree.

# Without this, a fill that fails inside $(...) would be marked complete.
shopt -s inherit_errexit

cache=${CUTDECK_CACHE:-$HOME/.cache/cutdeck}

# provide NAME COMMAND...: runs `COMMAND... FOLDER` to fill the cache's folder NAME unless that
# was done before, and prints the folder. Callers that race wait for the first, and a fill that
# was cut short starts again.
provide() {
    local folder=$cache/$1
    shift
    mkdir -p "$(dirname "$folder")"
    (
        flock 9
        if [ ! -e "$folder/.complete" ]; then
            rm -rf "$folder"
            mkdir "$folder"
            "$@" "$folder" >&2 9>&-
            touch "$folder/.complete"
        fi
    ) 9>"$folder.lock"
    echo "$folder"
}
