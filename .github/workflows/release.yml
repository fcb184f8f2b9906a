name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  installer:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, windows-2025, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - if: runner.os != 'Linux'
        uses: actions/setup-python@v7
        with:
          python-version-file: .python-version

      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v3
      - name: Install a screen
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes xvfb libasound2t64 # Two packages provide libasound2 here.
      - name: Install Inno Setup
        if: runner.os == 'Windows'
        run: |
          test -d '/c/Program Files (x86)/Inno Setup 6' || choco install innosetup --version 6.4.3 --yes --no-progress
          echo 'C:\Program Files (x86)\Inno Setup 6' >> "$GITHUB_PATH"

      - if: runner.os == 'Linux'
        run: packaging/linux/build_in_container.sh
      - if: runner.os != 'Linux'
        run: python packaging/build.py

      - name: Install, smoke test and uninstall (Linux)
        if: runner.os == 'Linux'
        working-directory: ${{ runner.temp }}
        run: |
          sudo apt-get install --yes "$GITHUB_WORKSPACE"/dist/*.deb
          xvfb-run "$GITHUB_WORKSPACE/packaging/smoke.sh" sightline
          sudo apt-get remove --yes sightline
          test ! -e /opt/sightline
      - name: Install, smoke test and uninstall (Windows)
        if: runner.os == 'Windows'
        working-directory: ${{ runner.temp }}
        run: |
          # Git's shell turns //X into /X.
          installers=("$(cygpath "$GITHUB_WORKSPACE")"/dist/*.exe)
          "${installers[0]}" //VERYSILENT //SUPPRESSMSGBOXES
          folder=$(cygpath "$LOCALAPPDATA")/Programs/Sightline
          bash "$GITHUB_WORKSPACE/packaging/smoke.sh" "$folder/sightline.exe" "$folder/sightline-window.exe"
          "$folder/unins000.exe" //VERYSILENT //SUPPRESSMSGBOXES
          sleep 30 # The uninstaller hands over to a copy of itself.
          test ! -e "$folder/_internal"
      - name: Install and smoke test (macOS)
        if: runner.os == 'macOS'
        working-directory: ${{ runner.temp }}
        run: |
          hdiutil attach "$GITHUB_WORKSPACE"/dist/*.dmg -mountpoint image
          ditto image/Sightline.app /Applications/Sightline.app
          hdiutil detach image
          "$GITHUB_WORKSPACE/packaging/smoke.sh" /Applications/Sightline.app/Contents/MacOS/sightline

      - uses: actions/upload-artifact@v7
        with:
          name: installer-${{ runner.os }}
          path: dist/
          compression-level: 0
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: map-${{ runner.os }}
          path: ${{ runner.temp }}/map.png

  draft:
    if: github.ref_type == 'tag'
    needs: installer
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: installer-*
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum sightline-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes sightline-* SHA256SUMS
