/* rand.h: cuRAND's statuses. */
#ifndef CUSH_RUNTIME_RAND_H
#define CUSH_RUNTIME_RAND_H

/* Reports the status if it is a failure, and returns it. */
int rand_passed_on(int status);

#endif
