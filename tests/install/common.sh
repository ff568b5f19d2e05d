# What the checks of installing share. They work in a folder outside the checkout.
set -euo pipefail
# The makes that these scripts start, CMake's too, are not part of the one that runs the tests.
unset MAKEFLAGS
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# counts WHAT COMMAND...: the command is one of the examples that count their arguments.
counts() {
    diff <(printf '%s\n' 'be 2' 'not 1' 'or 1' 'to 2') <("${@:2}" to be or not to be | LC_ALL=C sort)
    echo "ok $1"
}

# check_lean ARGUMENT...: the crate that these arguments of `cargo tree` choose has neither Arrow nor a network stack.
check_lean() {
    local compiled
    compiled=$(cargo tree "$@" --edges normal,build --prefix none)
    if grep -E '^(arrow|hyper|tokio|rustls|object_store)' <<<"$compiled"; then
        echo "these are compiled even without the default features" >&2
        exit 1
    fi
}

# Builds and runs the C and C++ examples against nothing but a prefix.
check_prefix() {
    local prefix=$1 strict=(-Wall -Wextra -Werror) flags
    local -x PKG_CONFIG_PATH=$prefix/lib/pkgconfig
    cp -r "$root/examples" "$work"
    cd "$work/examples"

    read -ra flags < <(pkg-config --cflags cutdeck)
    cc -std=c99 "${strict[@]}" "${flags[@]}" hello.c -o hello -ldl
    counts "C with dlopen" env LD_LIBRARY_PATH="$prefix/lib" ./hello
    read -ra flags < <(pkg-config --cflags --libs cutdeck)
    c++ -std=c++17 "${strict[@]}" -pedantic cmake/hello.cpp "${flags[@]}" -o hello
    counts "C++ with pkg-config" env LD_LIBRARY_PATH="$prefix/lib" ./hello

    cmake -S cmake -B build -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
    cmake --build build >/dev/null
    counts "C++ with find_package" build/hello
    counts "the static library" build/hello-static
    sed -i 's/cutdeck 1.0/cutdeck 2.0/' cmake/CMakeLists.txt
    if cmake -S cmake -B build >/dev/null 2>&1; then echo "CMake took version 1 for 2" >&2 && exit 1; fi

    [ "$("$prefix/bin/cutdeck" --version)" = "cutdeck $(pkg-config --modversion cutdeck)" ]
    cd "$root"
    rm -r "$work/examples"
}
