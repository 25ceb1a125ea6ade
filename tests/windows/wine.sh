#!/usr/bin/env bash
# Runs Windows Python and Windows programs on Debian or Ubuntu, under Wine, with
# Direct3D, WGL and Intel's CPU OpenCL driver.
set -euo pipefail

script=$(realpath "${BASH_SOURCE[0]}")
repo=$(realpath "$(dirname "$script")/../..")
root=$(realpath -m "${GFXBRIDGE_WINE_DIR:-$repo/build/wine}")

python_version=3.12
dxvk=$root/dxvk
# Debian 12 has no DXVK, and its lavapipe has no planar formats.
dxvk_release=trixie
lavapipe='mesa-lavapipe>=25'
uses_dxvk=
apt_packages=(
    wine wine64 xvfb xauth gcc-mingw-w64-x86-64 opencl-c-headers
    libgl1 libglx-mesa0 libgl1-mesa-dri
)
# pip evaluates markers for the host, so pytest's Windows-only colorama is named here.
wheels=(
    numpy pyopencl comtypes moderngl glcontext glfw pillow
    pytest pytest-timeout hypothesis colorama intel-opencl-rt cuda-bindings
)

usage() {
    cat <<END
usage: wine.sh setup                     build the environment, unless it is up to date
       wine.sh python [ARG...]           run Windows Python with src/ on its path
       wine.sh run PROGRAM.exe [ARG...]  run any Windows program
       wine.sh dxvk [ARG...]             as python, with DXVK for Direct3D; its first run installs that (Debian only)

GFXBRIDGE_WINE_DIR says where the environment lives (default: build/wine).
A run's changes to the registry end with that run.
END
}

say() { echo "wine.sh: $*" >&2; }
die() { say "$@"; exit 1; }

# Wine maps drive Z: to the Unix root.
windows_path() { printf 'Z:%s' "${1//\//\\}"; }

# Recorded by setup, so that changing any of these rebuilds the environment.
recipe() {
    declare -p root python_version wheels
    declare -f install_python create_prefix
}

is_ready() { recipe | cmp -s - "$root/ready"; }

export_environment() {
    export WINEPREFIX=$root/prefix WINEARCH=win64 WINEDEBUG=${WINEDEBUG:--all}

    local overrides='mscoree=;mshtml='  # These offer downloads in a dialog.
    overrides+=';winedbg.exe='          # A crash would wait in a dialog.
    overrides+=';winemenubuilder.exe='  # It writes to the user's desktop menus.
    overrides+=';wbemprox='             # Python's WMI queries crash in it.
    overrides+=';ucrtbase=n,b'          # Wine's lacks functions that NumPy calls.
    overrides+=';opencl=n'              # Wine's OpenCL 1.2 would hide the real loader.
    export WINEDLLOVERRIDES=$overrides${WINEDLLOVERRIDES:+;$WINEDLLOVERRIDES}

    local python site
    python=$(windows_path "$root/python")
    site=$(windows_path "$root/site")
    export WINEPATH="${WINEPATH:+$WINEPATH;}$python;$python\\Library\\bin;$site\\Library\\bin"
    PYTHONPATH=$(windows_path "$repo/src")${PYTHONPATH:+;${PYTHONPATH//:\//;/}}
    export PYTHONPATH
    # Output is piped, so Python would otherwise hold it back and lose it in a crash.
    export PYTHONUNBUFFERED=1
    # Wine spells file names in the Unix locale, which on a bare machine is ASCII.
    export LC_ALL=C.UTF-8
}

# Wine's services would outlive the display and hold our pipes open, so they are stopped.
launch() {
    # shellcheck disable=SC2016  # The inner shell expands these.
    local inner='wine "$@"; status=$?; wineserver --kill; wineserver --wait; exit $status'
    # Windows Python rejects a redirected file as a stream (WinError 6) but accepts a pipe.
    {
        if [[ -f /dev/stdin ]]; then exec < <(cat); fi
        flock --close "$WINEPREFIX" xvfb-run -a -s '-screen 0 1280x1024x24' \
            sh -c "$inner" sh "$@" 2>&1 >&3 3>&- | cat >&2
    } 3>&1 | cat
}

remove_scratch() {
    wineserver --kill || true
    wineserver --wait
    # After a signal, launch may still be winding down; it holds this lock until it is done.
    flock "$scratch" rm -rf "$scratch"
}

# Runs in one prefix share a desktop, which dies with the first run's display. So each
# run gets a prefix of its own: the same drives and a copy of the registry.
run() {
    is_ready || die "$root is missing or out of date; run: $0 setup"
    build_test_programs
    export_environment
    scratch=$(mktemp -d -t gfxbridge-wine.XXXXXX)
    export WINEPREFIX=$scratch TMPDIR=$scratch
    trap remove_scratch EXIT
    cp "$root"/prefix/{*.reg,.update-timestamp} "$scratch"
    if [[ $uses_dxvk ]]; then add_dxvk; else ln -s "$root"/prefix/{drive_c,dosdevices} "$scratch"; fi
    launch "$@"
}

# The run's drive C is made of links, among which DXVK's libraries take the place of Wine's.
add_dxvk() {
    cp --archive "$root/prefix/dosdevices" "$scratch"
    cp --archive --symbolic-link "$root/prefix/drive_c" "$scratch"
    local name
    for name in d3d9 d3d10core d3d11 dxgi; do
        ln -sf "$dxvk/usr/lib/dxvk/wine64/$name.dll.so" "$scratch/drive_c/windows/system32/$name.dll"
        WINEDLLOVERRIDES+=";$name=n"
    done
    VK_ICD_FILENAMES=$(echo "$dxvk"/mesa/share/vulkan/icd.d/lvp_icd*.json)
    export VK_ICD_FILENAMES DXVK_LOG_PATH=none DXVK_LOG_LEVEL=${DXVK_LOG_LEVEL:-none} DXVK_STATE_CACHE=0
}

install_dxvk() {
    declare -p dxvk_release lavapipe | cmp -s - "$dxvk/ready" && return
    "$repo/scripts/apt-install" libvulkan1
    local mirror
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    [[ $mirror ]] || die "apt knows no Debian mirror here. Run this on Debian, after apt-get update."
    say "installing DXVK and lavapipe"
    rm -rf "$dxvk"
    mkdir -p "$dxvk"/apt/{lists,cache/archives}/partial
    (
        cd "$dxvk/apt"
        echo "deb [arch=amd64] $mirror $dxvk_release main" >sources.list
        apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
            -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache"
            -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)")
        "${apt[@]}" update
        "${apt[@]}" download dxvk-wine64
        dpkg --extract dxvk-wine64_*.deb "$dxvk"
    )
    rm -rf "$dxvk/apt"
    micromamba create --quiet --yes --prefix "$dxvk/mesa" --override-channels --channel conda-forge "$lavapipe"
    declare -p dxvk_release lavapipe >"$dxvk/ready"
}

# Wine cannot start a Linux compiler. This takes no time when the sources have not changed.
build_test_programs() {
    local builder
    for builder in "$repo"/tests/windows/*/build.py; do python3 "$builder"; done
}

install_python() {
    say "installing Windows Python $python_version and its wheels"
    micromamba create --quiet --yes --prefix "$root/python" --platform win-64 \
        --override-channels --channel conda-forge "python=$python_version"
    python3 -m pip install --quiet --no-compile --target "$root/site" --platform win_amd64 \
        --python-version "$python_version" --only-binary=:all: "${wheels[@]}"
    # Unlike PYTHONPATH, this reaches child processes that are given their own environment.
    mkdir -p "$root/python/Lib/site-packages"
    echo '..\..\..\site' >"$root/python/Lib/site-packages/wheels.pth"
}

create_prefix() {
    say "creating the Wine prefix"
    export_environment
    launch wineboot --init
    launch winecfg -v win10
    # Programs expect the OpenCL loader here, where a driver's installer would put it.
    cp "$root/site/Library/bin/OpenCL.dll" "$WINEPREFIX/drive_c/windows/system32/opencl.dll"
    launch reg add 'HKLM\SOFTWARE\Khronos\OpenCL\Vendors' /f /t REG_DWORD /d 0 \
        /v "$(windows_path "$root/site/Library/bin/intelocl64.dll")"
}

setup() {
    is_ready || command -v micromamba >/dev/null ||
        die "micromamba is not on PATH; install it, as it fetches Windows Python from conda-forge"
    python3 -m pip --version &>/dev/null || apt_packages+=(python3-pip)
    "$repo/scripts/apt-install" "${apt_packages[@]}"
    build_test_programs
    is_ready && return
    rm -rf "$root"/{ready,python,site,prefix}
    mkdir -p "$root/prefix"
    install_python
    create_prefix
    recipe >"$root/ready"
    say "ready in $root"
}

case ${1:-} in
    setup) setup ;;
    python) run "$root/python/python.exe" "${@:2}" ;;
    dxvk) install_dxvk; uses_dxvk=yes; run "$root/python/python.exe" "${@:2}" ;;
    run) (($# > 1)) || die "run needs a program"; run "${@:2}" ;;
    -h | --help) usage ;;
    *) usage >&2; exit 2 ;;
esac
