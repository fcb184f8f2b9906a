"""Writes the files in this directory with release 0.1.0. It records their origin, and no test runs it.

    git worktree add ../released 3cdae8b
    cd ../released && PYTHONPATH=. python ../sightline/tests/contracts/data/generate.py

The release itself writes every value. Afterwards the temporary directory's name is replaced with /survey.
"""

import csv
import importlib
import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import av

OUTPUT_DIRECTORY = Path(__file__).resolve().parent
NEUTRAL_ROOT = "/survey"
QUERY_POSES = {"accepted": (1, 113), "pinned": (3, 90), "rejected": (1, 88), "undecided": (3, 110)}


def import_released(module_name):
    """The names are those of 3cdae8b, whatever the modules are called now."""
    return importlib.import_module(module_name)


def run_command(*arguments):
    sys.argv = ["sightline", *map(str, arguments)]
    with suppress(SystemExit):
        import_released("main").main()


def render_view(street, along_m, across_m=2.5, light="noon", size=(320, 240)):
    pose = import_released("core.demo.town").on_street(street, along_m, across_m, 0)
    return import_released("core.demo.render").render_photo(pose, light, size), pose


def write_table(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def write_video(path, street, distances_m):
    """Write one frame per second, and return the pose of each."""
    frames = [render_view(street, along_m) for along_m in distances_m]
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=1, width=320, height=240, bit_rate=60_000)
        for image, _ in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return [pose for _, pose in frames]


def write_database(root):
    (root / "images").mkdir()
    rows = [("Shot", "North", "East", "Course", "Taken", "Author")]
    for street in (1, 3):
        for along_m in range(72, 133, 12):
            image, pose = render_view(street, along_m)
            image.save(root / "images" / (name := f"street{street}-{along_m:03}.jpg"), quality=88)
            rows.append((name, *pose.position, pose.heading, "2024-05-01 12:00:00", "Synthetic town"))
    removed_lat, removed_lon = pose.position
    rows.append(("missing.jpg", *rows[1][1:]))
    write_table(root / "references.csv", rows)
    database = root / "town.sightline"
    roles = ("file", "lat", "lon", "heading", "date", "credit")
    columns = [f"--column={role}={name}" for role, name in zip(roles, rows[0], strict=True)]
    options = ("--images", root / "images", "--within=-170,-80,170,80", "--crs", "EPSG:4326", "--no-panorama")
    run_command("build", database, root / "references.csv", *columns, *options)

    points = "".join(
        f'<trkpt lat="{pose.position[0]}" lon="{pose.position[1]}"><time>2024-05-01T10:00:0{second}Z</time></trkpt>'
        for second, pose in enumerate(write_video(root / "drive.mp4", 2, (80, 92, 104)))
    )
    (root / "drive.gpx").write_text(f"<gpx><trk><trkseg>{points}</trkseg></trk></gpx>")
    timing = ("--video-start", "2024-05-01T12:00:00", "--clock-offset", "2:00", "--facing", "0", "--spacing", "11.5")
    run_command("build", database, root / "drive.mp4", "--track", root / "drive.gpx", *timing)
    area = (removed_lon - 2e-5, removed_lat - 2e-5, removed_lon + 2e-5, removed_lat + 2e-5)
    run_command("remove", database, "--area=" + ",".join(map(str, area)))

    rows = [("file", "lat", "lon")]
    for index in range(30):
        image, pose = render_view((1, 3)[index % 2], 70 + 2 * index, -1, "overcast")
        image.save(root / (name := f"calibration-{index}.jpg"))
        rows.append((name, *pose.position))
    write_table(root / "calibration.csv", rows)
    run_command("calibrate", database, root / "calibration.csv", "--json")
    return database


def write_casebook(root, database):
    casebook = import_released("core.casework.casebook")
    with closing(sqlite3.connect(database)) as connection:
        view_ids = [row[0] for row in connection.execute("SELECT id FROM views ORDER BY image_id")]
    references = import_released("core.database.catalogue").Catalogue(database).references(view_ids)
    names = [casebook.picture_name(reference) for reference in references]

    def save(file_name, frame=None, **values):
        case = casebook.read_case(root / file_name, frame)
        casebook.save_case(case.model_copy(update=values | {"database": database}))

    def accept(index):
        reference = references[index]
        return casebook.Chosen(lat=reference.lat, lon=reference.lon, heading=reference.heading, image=names[index])

    rows = [("file", "lat", "lon")]
    for name, (street, along_m) in QUERY_POSES.items():
        image, pose = render_view(street, along_m, 1, "overcast")
        image.save(root / f"{name}.jpg", quality=80)
        rows.append((f"{name}.jpg", *pose.position))
    write_table(root / "queries.csv", rows)
    write_video(root / "walk.mp4", 2, (84, 96))
    save("accepted.jpg", chosen=accept(3), rejected=frozenset(names[6:8]), note="Café sign, «3rd» door")
    save("pinned.jpg", chosen=casebook.Chosen(lat=rows[2][1], lon=rows[2][2]))
    save("rejected.jpg", rejected=frozenset(names))
    save("walk.mp4", 1.0, chosen=accept(12), note="Second frame")
    for name in (*(row[0] for row in rows[1:]), "queries.csv", "walk.mp4"):
        shutil.copyfile(root / name, OUTPUT_DIRECTORY / name)


def publish_database(path, root, columns):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        for table, column in columns:
            connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (str(root), NEUTRAL_ROOT))
        connection.execute("VACUUM")
    shutil.copyfile(path, OUTPUT_DIRECTORY / path.name)


def write_help_options():
    """List the options of every command."""
    commands = import_released("typer.main").get_command(import_released("app.cli").cli).commands
    options = {
        name: [
            flag
            for parameter in command.params
            for flag in (*parameter.opts, *parameter.secondary_opts)
            if flag.startswith("-")
        ]
        for name, command in commands.items()
    }
    lines = ",\n".join(f" {json.dumps(name)}: {json.dumps(flags)}" for name, flags in options.items())
    (OUTPUT_DIRECTORY / "options.json").write_text(f"{{\n{lines}\n}}\n")


def write_method_settings():
    """List the choices of every setting of every method, the default first."""
    settings = {}
    for name, method in import_released("core.methods.registry").METHODS.items():
        properties = method.settings_type.model_json_schema()["properties"]
        settings[name] = {
            key: list(dict.fromkeys([schema["default"], *schema.get("enum", [])])) for key, schema in properties.items()
        }
    lines = ",\n".join(f" {json.dumps(name)}: {json.dumps(values)}" for name, values in settings.items())
    (OUTPUT_DIRECTORY / "settings.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        root = Path(directory).resolve()
        os.environ["SIGHTLINE_HOME"] = str(root)
        write_help_options()
        write_method_settings()
        database = write_database(root)
        write_casebook(root, database)
        publish_database(database, root, [("sources", "path"), ("sources", "options"), ("images", "path")])
        publish_database(root / "data" / "casebook.sqlite", root, [("cases", "entry")])
