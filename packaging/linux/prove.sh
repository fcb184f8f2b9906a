#!/bin/bash
# Usage: sudo prove.sh DEB ARCHIVE PHOTOS WORK
# Installs Sightline in a fresh Debian with no Python and no network, uses it as an ordinary user, and removes it.
# PHOTOS is a folder of geotagged JPEGs along a street; one is held out and located. WORK receives the screenshots, and
# keeps Debian's downloads for the next run.
# Needs debootstrap, xvfb, xdotool and imagemagick. They stay outside, so that they lend the program no library.
set -euo pipefail
export LC_ALL=C.UTF-8

mkdir -p "$4"
here=$(dirname "$(realpath "$0")")
deb=$(realpath "$1") archive=$(realpath "$2") photos=$(realpath "$3") work=$(realpath "$4")
base=$work/base root=$work/root
desktop=(shared-mime-info desktop-file-utils zstd) # What any desktop has.

say() { printf '\n### %s\n' "$*"; }
fail() { echo "FAILED: $*" >&2 && exit 1; }

download() {
    if [ ! -f "$base/ready" ]; then
        debootstrap --variant=minbase bookworm "$base"
        cp /etc/hosts "$base/etc/hosts"
        chroot "$base" useradd --create-home analyst
        touch "$base/ready"
    fi
    chroot "$base" apt-get -qq update
    chroot "$base" apt-get -qq satisfy --download-only --no-install-recommends "$(dpkg-deb -f "$deb" Depends)" "${desktop[@]}"
    rm -rf --one-file-system "$root"
    cp -a "$base" "$root"
}

# Chromium's sandbox refuses to start under chroot, so this pivots. The mounts end with the command.
inside() {
    # shellcheck disable=SC2016
    unshare --mount --pid --kill-child sh -ec '
        mount --rbind "$0" "$0" && cd "$0"
        mount -t proc proc proc && mount --rbind /dev dev && mount --rbind /sys sys
        mkdir -p tmp/.X11-unix && mount --bind /tmp/.X11-unix tmp/.X11-unix
        pivot_root . mnt && umount --lazy /mnt
        exec "$@"' "$root" env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive "$@"
}

analyst() {
    inside setpriv --reuid analyst --regid analyst --clear-groups \
        env -C /home/analyst HOME=/home/analyst LANG=C.UTF-8 DISPLAY="$DISPLAY" "$@"
}

files() { (cd "$root" && find etc opt usr | sort); }
pixels() { convert "$1" -fill black -fuzz 2% +opaque "$2" -fill white -opaque "$2" -format '%[fx:round(mean*w*h)]' info:; }

install_package() {
    say "Install, with no network"
    [ "$(inside wc -l /proc/net/route | cut -d' ' -f1)" -le 1 ] || fail "there is a network"
    inside apt-get -qq satisfy --no-download --no-install-recommends "$(dpkg-deb -f "$deb" Depends)" "${desktop[@]}" >/dev/null 2>&1
    files >"$work/before"
    cp "$deb" "$root/tmp/sightline.deb"
    inside dpkg --install /tmp/sightline.deb
    if grep -i 'bin/python\|libpython' "$work/before"; then fail "the system has a Python"; fi
    inside desktop-file-validate /usr/share/applications/sightline.desktop
    grep 'application/x-sightline:\*.sightline' "$root/usr/share/mime/globs2"
    grep 'application/x-sightline=sightline.desktop' "$root/usr/share/applications/mimeinfo.cache"
    echo "Installed: $(du -s --block-size=MB "$root/opt/sightline" | cut -f1)"
}

build_and_locate() {
    say "Build a database and locate a photo that is not in it"
    local home=$root/home/analyst all=("$photos"/*.jpg)
    mkdir "$home/street"
    cp "${all[@]}" "$home/street"
    mv "$home/street/$(basename "${all[${#all[@]} / 2]}")" "$home/photo.jpg"
    chmod -R a+rX "$home/street" "$home/photo.jpg"
    time analyst sightline build street.sightline street
    time analyst sightline locate street.sightline photo.jpg --top 1 --json | tee "$work/answer.json"
    grep -qE '"verdict": "(confident|uncertain)"' "$work/answer.json" || fail "the photo was not found"
}

open_window() {
    say "Open the window"
    local start=${EPOCHREALTIME/./} shot=$work/window.png
    analyst sightline street.sightline photo.jpg &
    timeout 60 xdotool search --sync --onlyvisible --name 'Choose a basemap' >/dev/null
    echo "The window showed after $(((${EPOCHREALTIME/./} - start) / 1000)) ms"
    xdotool search --onlyvisible --name 'Choose a basemap' windowfocus --sync key Escape
    for _ in $(seq 60); do
        sleep 2
        import -window root "$shot"
        # The coverage's blue over the canvas, which only the map's script draws, and a verdict's green or amber.
        covered=$(pixels "$shot" '#79a1e6') judged=$(($(pixels "$shot" '#157f45') + $(pixels "$shot" '#a86200')))
        if ((covered > 100 && judged > 500)); then break; fi
    done
    ((covered > 100 && judged > 500)) || fail "no map or no answer in $shot"
    sleep 2
    import -window root "$shot"
    # The renderer is forked last, and keeps its parent's command line.
    renderer=$(pgrep --full --newest '^/opt/sightline/.*QtWebEngineProcess') || fail "the map has no process"
    [ "$(readlink "/proc/$renderer/ns/user")" != "$(readlink /proc/self/ns/user)" ] || fail "the map has no sandbox"
    echo "The map is drawn, in its sandbox: $shot"
    xdotool search --onlyvisible --name Sightline windowfocus --sync key ctrl+q
    wait $!
}

smoke() {
    say "The smoke test of every platform"
    install -m 755 "$here/../smoke.sh" "$root/tmp/smoke.sh"
    analyst sh -c 'mkdir smoke && cd smoke && /tmp/smoke.sh sightline'
}

remove_package() {
    say "Upgrade, then uninstall"
    inside dpkg --install /tmp/sightline.deb
    inside dpkg --remove sightline
    mkdir -p "$root/opt" # dpkg takes it with its last package.
    files | diff "$work/before" - || fail "the system is not as it was"
    [ -f "$root/home/analyst/street.sightline" ] || fail "the user's database is gone"
}

portable() {
    say "The portable archive, in a folder with a space"
    install -m 644 "$archive" "$root/tmp/sightline.tar.zst"
    analyst sh -ec '
        mkdir "my programs" && tar -xf /tmp/sightline.tar.zst -C "my programs"
        "my programs/sightline/menu-entry" add
        desktop-file-validate .local/share/applications/sightline.desktop
        grep sightline .local/share/applications/mimeinfo.cache
        .local/bin/sightline doctor
        "my programs/sightline/menu-entry" remove
        ! grep -rl sightline .local/bin .local/share/applications .local/share/mime'
}

if [ -z "${OFFLINE:-}" ]; then
    download
    OFFLINE=1 exec unshare --net xvfb-run --auto-servernum --server-args='-screen 0 1280x720x24 -ac' "$0" "$@"
fi
install_package
build_and_locate
open_window
smoke
remove_package
portable
say "Proved. Look at $work/window.png"
