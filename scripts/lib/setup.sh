# shellcheck shell=bash
# Sourced by the scripts that build Tain and run Kafka: moves to the checkout's root, and installs what is missing.

[[ -z ${TAIN_BIN:-} ]] || TAIN_BIN=$(realpath "$TAIN_BIN")
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../.." || exit

has() { command -v "$1" >/dev/null; }

has_jdk_17() {
    has javac && [[ $(javac -version 2>&1) =~ javac\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 17))
}

# Whether the machine has what a Debian package of this name provides.
is_installed() {
    case $1 in
        build-essential) has cc && has c++ && has make ;;
        chromium-driver) has chromedriver ;;
        default-jdk-headless) has_jdk_17 ;;
        libssl-dev) has pkg-config && pkg-config --exists openssl ;;
        zlib1g-dev) has pkg-config && pkg-config --exists zlib ;;
        binutils) has objcopy && has objdump ;;
        iproute2) has ip ;;
        krb5-admin-server) PATH=$PATH:/usr/sbin has kadmin.local ;;
        krb5-kdc) PATH=$PATH:/usr/sbin has krb5kdc ;;
        krb5-user) has kinit ;;
        maven) has mvn ;;
        prometheus) has prometheus && has promtool ;;
        nodejs) has node ;;
        python3-venv) has python3 && python3 -c 'import ensurepip, venv' 2>/dev/null ;;
        util-linux) has setpriv && has flock && has unshare && has nsenter ;;
        *) has "$1" ;;
    esac
}

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

# Installs those of the named Debian packages that are missing, or says what to install.
need() {
    local package missing=() as_root=()
    for package; do is_installed "$package" || missing+=("$package"); done
    ((${#missing[@]})) || return 0

    ((EUID == 0)) || as_root=(sudo)
    if ! has apt-get || ! has "${as_root[0]:-env}"; then
        fail "Install these, or what your system calls them, and run this again: ${missing[*]}" \
            "(The names are Debian's. The JDK must be 17 or later.)"
    fi
    echo "Installing ${missing[*]}" >&2
    # The tests start their own. Debian would also run each as a service, now and at each boot, unless it is masked.
    for package in prometheus krb5-kdc krb5-admin-server; do
        [[ " ${missing[*]} " == *" $package "* && -d /etc/systemd/system ]] || continue
        "${as_root[@]}" ln -sf /dev/null "/etc/systemd/system/$package.service"
        echo "The $package service is masked; 'systemctl unmask $package' undoes that." >&2
    done
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >&2
    for package in "${missing[@]}"; do
        is_installed "$package" || fail "$package is installed, but it is too old or not first on the PATH."
    done
}

# Makes the machine ready to build Tain.
set_up_build() {
    [[ $(uname) == Linux ]] || fail "The rig that runs Kafka needs Linux."
    has cargo || fail "Install Rust 1.95 or later, and run this again."
    need build-essential pkg-config libssl-dev zlib1g-dev
}

# Also makes it ready to run Kafka, and fetches the named sets of jars.
set_up() {
    set_up_build
    need default-jdk-headless maven util-linux
    tests/kafka/fetch.sh "$@" >/dev/null
    # Every client and child holds a few files open, and the usual soft limit is 1024.
    (($(ulimit -Sn) >= 4096)) || ulimit -Sn 4096
}

# Installs what the tests need.
set_up_tests() {
    need binutils dpkg iproute2 perl python3-venv prometheus chromium chromium-driver curl faketime
    set_up all
}

# Installs what the tests under --compat need besides.
set_up_compat() {
    need krb5-kdc krb5-admin-server krb5-user
    tests/clients/install.sh >/dev/null
    tests/clients/install.sh serializers >/dev/null
    tests/apicurio/install.sh >/dev/null
    tests/kubernetes/install.sh >/dev/null || echo "The tests that need Kubernetes' API will be skipped." >&2
    # It fetches the crates of a packaged build, whose licences the test of the packages needs.
    scripts/licences.sh >/dev/null
}

# Builds one of the rig's programs under a Cargo profile, with Tain unless TAIN_BIN names one, and runs it.
run_rig_program() {
    local program=$1 profile=$2
    shift 2
    local binaries=(--bin "$program")
    [[ -n ${TAIN_BIN:-} ]] || binaries+=(--bin tain)
    # With the whole workspace selected, the two share one build of their dependencies.
    cargo build --workspace --locked --profile "$profile" "${binaries[@]}"
    exec "${CARGO_TARGET_DIR:-target}/${profile/#dev/debug}/$program" "$@"
}
