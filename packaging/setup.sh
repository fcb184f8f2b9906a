# Sourced from the checkout's root. Installs what is missing, then puts .venv on the PATH.

python=python$(cat .python-version)
if ! command -v "$python" >/dev/null; then
  echo "Sightline needs $python on the PATH. Get it from python.org, or with: uv python install $(cat .python-version)" >&2
  exit 1
fi

if command -v apt-get >/dev/null; then
  debian_packages=(fonts-dejavu-core $(grep ': "' resources/debian_packages.json | cut -d'"' -f4 | sort -u))
  "$python" -c 'import ensurepip' 2>/dev/null || debian_packages+=("$python-venv")
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/t64$//; s/^installed //p')
  missing=$(printf '%s\n' "${debian_packages[@]}" | grep -vxF "$installed" || true)
  if [ -n "$missing" ]; then
    echo "Installing Qt's system libraries" >&2
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    # Newer releases renamed some packages, and `satisfy` accepts either name.
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get satisfy -y -qq --no-install-recommends \
      "$(sed 's/.*/&t64 | &/' <<<"$missing" | paste -sd,)" >/dev/null
  fi
fi

if ! cmp -s pyproject.toml .venv/installed.toml; then
  echo "Installing the Python packages into .venv (several minutes, and 7 GB with PyTorch's CUDA libraries)" >&2
  "$python" -m venv --clear .venv
  .venv/bin/pip install -q --no-compile -e '.[dev]'
  cp pyproject.toml .venv/installed.toml
fi

export PATH="$PWD/.venv/bin:$PATH"
