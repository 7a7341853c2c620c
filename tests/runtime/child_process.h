#pragma once

#include <sys/wait.h>
#include <unistd.h>

namespace canela::runtime {

/// Whether `check` returns true in a forked child, within ten seconds.
template <class Check>
bool holds_in_child(Check check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(10);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

}  // namespace canela::runtime
