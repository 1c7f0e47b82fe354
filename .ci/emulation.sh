# Shared by `windows` and `arm`, which run this checkout as another system on x86-64 Debian.

root=$(cd "$(dirname "$0")/.." && pwd)
# Outside the checkout: a Wine prefix links to /, which tools that walk the checkout would follow.
work=${EMULATION_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/mempalace-opencode-tests}/$(basename "$0")
mkdir -p "$work"
cd "$root" || exit

debian_install() {
    dpkg --status "$@" &>/dev/null && return
    local sudo=()
    [ "$EUID" = 0 ] || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# conda_install PLATFORM PACKAGE...
conda_install() {
    rm -rf "$work/python"
    micromamba create -y -p "$work/python" -c conda-forge --platform "$@" >/dev/null
}

# Runs the function `create` unless it has already succeeded for this version of the script.
create_once() {
    cmp --silent "$0" "$work/created" && return
    create
    cp "$0" "$work/created"
}

# install_checkout PLATFORM SITE_PACKAGES
install_checkout() {
    .venv/bin/uv pip install -q --python .venv/bin/python --python-version 3.11 --python-platform "$1" \
        --target "$2" --editable . distlib hypothesis psutil pytest pytest-timeout
    # Starting pytest downloads the models, so the emulated system needs no network.
    .venv/bin/pytest --collect-only --quiet tests/support >/dev/null
}
