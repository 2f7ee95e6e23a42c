/*
 * interrupt COMMAND...: for Windows. Runs the command in a console of its own, presses Ctrl-C there
 * once a file named "ready" exists, and exits as the command does.
 */
#include <string.h>
#include <windows.h>

static BOOL WINAPI ignore(DWORD event) {
  (void)event;
  return TRUE;
}

int main(void) {
  STARTUPINFOA startup = {.cb = sizeof startup,
                          .dwFlags = STARTF_USESTDHANDLES,
                          .hStdInput = GetStdHandle(STD_INPUT_HANDLE),
                          .hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE),
                          .hStdError = GetStdHandle(STD_ERROR_HANDLE)};
  PROCESS_INFORMATION child;
  char *command = strchr(GetCommandLineA(), ' ');
  command += strspn(command, " ");
  if (!CreateProcessA(NULL, command, NULL, NULL, TRUE, CREATE_NO_WINDOW, NULL, NULL, &startup,
                      &child))
    return 90;
  while (GetFileAttributesA("ready") == INVALID_FILE_ATTRIBUTES) {
    if (WaitForSingleObject(child.hProcess, 20) == WAIT_OBJECT_0) return 91;
  }
  Sleep(200);
  FreeConsole();
  if (!AttachConsole(child.dwProcessId)) return 92;
  SetConsoleCtrlHandler(ignore, TRUE);
  GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0);
  if (WaitForSingleObject(child.hProcess, 8000) != WAIT_OBJECT_0)
    TerminateProcess(child.hProcess, 93);
  DWORD status = 93;
  GetExitCodeProcess(child.hProcess, &status);
  return (int)status;
}
