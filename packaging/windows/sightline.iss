; build.py defines Version and Program, the frozen folder.

[Setup]
AppId=org.sightline.Sightline
AppName=Sightline
AppVersion={#Version}
DefaultDirName={autopf}\Sightline
DisableProgramGroupPage=yes
PrivilegesRequired=lowest
ArchitecturesAllowed=x64compatible
ArchitecturesInstallIn64BitMode=x64compatible
MinVersion=10.0.17763
ChangesAssociations=yes
ChangesEnvironment=yes
UninstallDisplayIcon={app}\sightline-window.exe
Compression=lzma2
SolidCompression=yes
WizardStyle=modern

[InstallDelete]
; An upgrade must not leave the old version's libraries among the new.
Type: filesandordirs; Name: "{app}\_internal"

[Files]
Source: "{#Program}\*"; DestDir: "{app}"; Flags: recursesubdirs ignoreversion

[Icons]
Name: "{autoprograms}\Sightline"; Filename: "{app}\sightline-window.exe"

[Registry]
Root: HKA; Subkey: "Software\Classes\.sightline"; ValueType: string; ValueData: "Sightline.Database"; Flags: uninsdeletekey
Root: HKA; Subkey: "Software\Classes\Sightline.Database"; ValueType: string; ValueData: "Sightline database"; Flags: uninsdeletekey
Root: HKA; Subkey: "Software\Classes\Sightline.Database\DefaultIcon"; ValueType: string; ValueData: "{app}\sightline-window.exe,0"
Root: HKA; Subkey: "Software\Classes\Sightline.Database\shell\open\command"; ValueType: string; ValueData: """{app}\sightline-window.exe"" ""%1"""

[Run]
Filename: "{app}\sightline-window.exe"; Description: "Open Sightline"; Flags: nowait postinstall skipifsilent

[Code]
// Puts the command on the user's PATH, or takes it off, and leaves the other entries as they are.
procedure SetOnPath(Wanted: Boolean);
var
  Path, Entry: String;
begin
  if not RegQueryStringValue(HKCU, 'Environment', 'Path', Path) then
    Path := '';
  Entry := ';' + ExpandConstant('{app}') + ';';
  Path := ';' + Path + ';';
  StringChangeEx(Path, Entry, ';', True);
  Path := Copy(Path, 2, Length(Path) - 2);
  if Wanted and (Path <> '') then
    Path := Path + ';';
  if Wanted then
    Path := Path + ExpandConstant('{app}');
  RegWriteExpandStringValue(HKCU, 'Environment', 'Path', Path);
end;

procedure CurStepChanged(Step: TSetupStep);
begin
  if Step = ssPostInstall then
    SetOnPath(True);
end;

procedure CurUninstallStepChanged(Step: TUninstallStep);
begin
  if Step = usPostUninstall then
    SetOnPath(False);
end;
