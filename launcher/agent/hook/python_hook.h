#pragma once

#include <string>

#include "launcher/agent/processes/scratch.h"
#include "launcher/protocol/environment.h"

/// The start-up hook: Python files that every Python process of a rank runs before its script, as
/// `sitecustomize`.
namespace hvdrun::agent {

/// The hook's folder inside the scratch folder. sitecustomize.py relies on this name.
inline constexpr char kHookFolderName[] = "hvdrun-python-hook";

/// Writes the hook's files unless they exist, and puts their folder first on the PYTHONPATH of
/// `environment`. Returns false, and adds nothing, if HVDRUN_PYTHON_HOOK turns the hook off or the
/// files cannot be written. Throws InputError for a bad value of that variable.
bool add_python_hook(Scratch& scratch, protocol::Environment& environment);

std::string hook_folder(const Scratch& scratch);
/// The file that contract::kDebugMarkerVariable names. The end of an attempt removes it.
std::string debugging_marker(const Scratch& scratch);
/// Where each hooked process has a socket, named after its process id.
std::string hook_socket_folder(const Scratch& scratch);
/// Where ranks list their imports for their standbys.
std::string hook_standby_folder(const Scratch& scratch);

}  // namespace hvdrun::agent
