#!/bin/bash
# Installs the last commit from a git URL, in each way that the manual gives. It compiles everything anew.
. tests/install/common.sh
. tools/cache.sh
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/install-check-target}
git init --quiet --bare --initial-branch main "$work/cutdeck.git"
git push --quiet "$work/cutdeck.git" HEAD:refs/heads/main
url=file://$work/cutdeck.git

git clone --quiet "$url" "$work/clone"
mkdir -p "$CARGO_TARGET_DIR"
ln -s "$CARGO_TARGET_DIR" "$work/clone/target"
make --no-print-directory --directory "$work/clone" install PREFIX="$work/prefix"
rm -rf "$work/clone"
check_prefix "$work/prefix"

cd "$work"
cargo install --quiet --locked --git "$url" --root cargo cutdeck-cli
cargo/bin/cutdeck verify --help >/dev/null
echo "ok cargo install"

python3 -m venv venv
venv/bin/pip install --quiet --disable-pip-version-check "git+$url"
venv/bin/cutdeck verify --help >/dev/null
echo "ok pip install"

cargo new --quiet --vcs none engine
cd engine
cargo add --quiet --git "$url" --no-default-features cutdeck
cp "$root/examples/hello.rs" src/main.rs
counts "a new crate" cargo run --quiet --
check_lean
