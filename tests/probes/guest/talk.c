/* `talk PROGRAM` asks a child that runs PROGRAM for 100 answers through pipes, and `talk` is such a child. */
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **words)
{
    char byte = 0;
    int questions[2], answers[2];
    if (count == 1) {
        while (read(0, &byte, 1) == 1)
            usleep(100), write(1, &byte, 1); /* by then the other one waits */
        return 0;
    }
    pipe(questions), pipe(answers);
    if (!fork()) {
        dup2(questions[0], 0), dup2(answers[1], 1), close(questions[1]);
        return execl(words[1], words[1], NULL);
    }
    for (int round = 0; round < 100; round++)
        write(questions[1], &byte, 1), read(answers[0], &byte, 1);
    close(questions[1]);
    return wait(NULL) < 0;
}
