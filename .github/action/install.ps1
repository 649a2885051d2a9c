# Puts regguard on a Windows runner. Its commands and outputs are those of install.sh.
param([Parameter(Mandatory)][ValidateSet('download', 'build')][string]$Command)

$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'
$sourceDir = (Resolve-Path -LiteralPath "$PSScriptRoot/../..").Path
$installDir = Join-Path $env:RUNNER_TEMP 'regguard-install'
# Windows on Arm runs the x86-64 binary too.
$platform = 'windows-x86_64'

function Write-StepOutput($name, $value) {
    [IO.File]::AppendAllText($env:GITHUB_OUTPUT, "$name=$value`n")
}

function Stop-Install($message) {
    Write-Host "::error title=Cannot install regguard::$message"
    exit 2
}

function Get-ManifestValue($name) {
    $found = Select-String -LiteralPath "$sourceDir/Cargo.toml" -Pattern "^$name = `"(.*)`""
    @($found)[0].Matches[0].Groups[1].Value
}

function Get-SourceKey {
    $inputs = 'Cargo.toml', 'Cargo.lock', 'src', 'policies' | ForEach-Object { Get-Item -LiteralPath "$sourceDir/$_" }
    $files = $inputs | ForEach-Object { if ($_.PSIsContainer) { $_ | Get-ChildItem -Recurse -File } else { $_ } }
    $hashes = $files | Sort-Object FullName | ForEach-Object { (Get-FileHash -LiteralPath $_.FullName).Hash }
    $stream = [IO.MemoryStream]::new([Text.Encoding]::ASCII.GetBytes(-join $hashes))
    (Get-FileHash -InputStream $stream).Hash.Substring(0, 32).ToLower()
}

function Request-Build($reason) {
    Write-Host "$reason Building regguard from source."
    $key = Get-SourceKey
    Write-StepOutput 'cache-dir' (Join-Path $installDir $key)
    Write-StepOutput 'cache-key' "regguard-$platform-$key"
}

function Install-Release {
    $version = Get-ManifestValue 'version'
    $asset = "regguard-$version-$platform.exe"
    $sums = Get-Content -LiteralPath "$PSScriptRoot/SHA256SUMS" -ErrorAction Ignore
    $pinned = $sums | Where-Object { ($_ -split '\s+')[1] -eq $asset } | ForEach-Object { ($_ -split '\s+')[0] }
    if (-not $pinned) { return Request-Build "This revision pins no release of $asset." }

    $releases = $env:REGGUARD_RELEASES_URL
    if (-not $releases) { $releases = "$(Get-ManifestValue 'repository')/releases/download" }
    $url = "$releases/v$version/$asset"
    $null = New-Item -ItemType Directory -Force $installDir
    $draft = Join-Path $installDir "$asset.part"
    try { Invoke-WebRequest $url -OutFile $draft -UseBasicParsing -TimeoutSec 120 }
    catch { return Request-Build "Could not download $url." }
    $found = (Get-FileHash -LiteralPath $draft).Hash.ToLower()
    if ($found -ne $pinned) {
        Remove-Item -LiteralPath $draft
        Stop-Install "The checksum of $url is $found, not the pinned $pinned. The file was not run. Check the release or its mirror."
    }
    $path = Join-Path $installDir 'regguard.exe'
    Move-Item -Force -LiteralPath $draft $path
    Write-StepOutput 'path' $path
}

function Install-Source {
    $root = Join-Path $installDir (Get-SourceKey)
    $path = Join-Path $root 'bin/regguard.exe'
    if (-not (Test-Path -LiteralPath $path)) {
        if (-not (Get-Command cargo -ErrorAction Ignore)) {
            Stop-Install "There is no release to download and no cargo to build one. Use a released tag of the Action, or install Rust $(Get-ManifestValue 'rust-version') or later first."
        }
        # From its own folder, so that the project's Rust settings do not apply.
        Set-Location -LiteralPath $sourceDir
        cargo install --locked --path . --root $root --target-dir "$installDir/target"
        if ($LASTEXITCODE) { exit $LASTEXITCODE }
    }
    Write-StepOutput 'path' $path
}

if ($Command -eq 'download') { Install-Release } else { Install-Source }
