// Every call that POSIX lacks. A port to another system rewrites platform.cc alone.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace torchcts {

// The running program's file, links resolved.
std::filesystem::path ProgramPath();

// Asks for `signal` when the thread that started this process ends. Safe between fork and exec.
void SignalWhenParentDies(int signal);

// Makes this process the first to be killed when memory runs out. Safe between fork and exec.
void VolunteerForOomKiller();

// From now on, a descendant whose parent dies becomes this process's child.
void AdoptOrphans();

// This process's children, those that have ended but are not yet reaped among them.
std::vector<int> ChildProcesses();

// An empty file in memory with no name, or -1 and errno.
int OpenAnonymousFile();

std::string HostName();

// Empty if the system does not tell.
std::string CpuModel();

uint64_t SystemMemoryBytes();

// That, or a container's limit if it is less.
uint64_t UsableMemoryBytes();

// Gives freed heap back to the system. It takes milliseconds.
void ReturnFreedMemory();

}  // namespace torchcts
